// Screen, then rescore.
//
// The screen gives an upper bound on every score. Components whose bound reaches a threshold are
// scored exactly. The exact scores then show whether the threshold was low enough; if it was not,
// it is lowered to what they call for and the row is selected once more. No component that matters
// can therefore be missed. Where one component is wanted, the bounds alone nearly always prove
// which.
#include "mixture/assignment.hpp"

#include <cmath>

namespace fishercore {

using kernels::kMaxTile;

struct MixtureCoding::Tile : Screen::Bounds {
  Rows rows;
  float bests[kMaxTile];
  float cutoffs[kMaxTile];
  float totals[kMaxTile];
  /// Candidates of all the rows, and after them those of the rows that were selected again.
  Index listed;
  Buffer<std::int32_t> candidates;
  Buffer<float> exact, shares;
};

MixtureCoding::MixtureCoding(std::shared_ptr<const PackedMixture> mixture, Index top_k,
                             double least_share, double sharpness)
    : Coding(mixture->width, mixture->count),
      mixture_(std::move(mixture)),
      least_share_(static_cast<float>(least_share)) {
  if (top_k < 0) refuse("top_k must not be negative");
  const Index kept = top_k < owners.count ? top_k : 0;
  // What a top-k selection ignores is missing from its total, so it has to look further.
  const double ignored = std::max(kept > 0 ? least_share / 100 : least_share, 1e-37);
  selection_ = {kept, static_cast<float>(std::min(-std::log(ignored) / sharpness, 1e38)),
                static_cast<float>(std::min(sharpness, 1e38))};
  const kernels::Components components = mixture_->components();
  owners.terms = {components.means, components.inverse_deviations, components.stride, 1};
  owners.moments = mixture_->has_variances ? 2 : 1;
  max_length = mixture_->max_length;
}

bool MixtureCoding::has_few_components() const {
  // The screen pays sooner where it leaves a single candidate.
  if (selection_.top_k == 1) return owners.count <= 8 && owners.count * width <= 256;
  return owners.count <= kernels::kFewComponents;
}

void MixtureCoding::code(Segment& segment) const {
  if (!has_few_components()) return code_screened(segment);
  group_few(segment);
  Code* codes = resized(segment.codes, segment.members.size());
  for (std::int32_t k = 0; k < owners.count; ++k) {
    for (Index at = segment.starts[k]; at < segment.starts[k + 1]; ++at) {
      codes[at] = {segment.members[at].row, k, segment.members[at].value};
    }
  }
}

void MixtureCoding::pool(Segment& segment, Sums& sums) const {
  if (!has_few_components() || !segment.weights.empty()) return Coding::pool(segment, sums);
  group_few(segment);
  sums.add_members(segment);
}

void MixtureCoding::group_few(Segment& segment) const {
  const kernels::Table& kernels = kernels::active();
  const Scratch<Tile> tile;
  const Rows shares = rows_in(tile->products, owners.count, segment.rows.count);
  for (Index first = 0; first < segment.rows.count; first += kMaxTile) {
    tile->rows = slice(segment.rows, first, kMaxTile);
    const Rows own{shares.data + first, owners.count, padded(tile->rows.count), shares.stride};
    kernels.share_among_few(tile->rows, mixture_->components(), selection_, least_share_, own,
                            tile->bests, tile->totals,
                            segment.upcoming_for(first, tile->rows.count));
    add_objective(*tile, first, segment);
  }
  std::int32_t* rows = resized(tile->candidates, shares.width + kernels::kOverrun);
  segment.members.clear();
  segment.starts.assign(1, 0);
  for (Index k = 0; k < owners.count; ++k) {
    const float* share = row(shares, k);
    const Index before = segment.starts[k],
                count = kernels.list_positive(share, shares.width, rows);
    kernels::Member* members = resized(segment.members, before + count) + before;
    for (Index i = 0; i < count; ++i) members[i] = {rows[i], share[rows[i]]};
    segment.starts.push_back(static_cast<std::int32_t>(before + count));
  }
}

void MixtureCoding::code_screened(Segment& segment) const {
  const Scratch<Tile> tile;
  const Index tile_rows = mixture_->screen.tile_rows();
  const Index capacity = 2 * tile_rows * padded(owners.count) + kernels::kOverrun;
  tile->candidates.resize(capacity);
  tile->exact.resize(capacity);
  tile->shares.resize(capacity);
  for (Index first = 0; first < segment.rows.count; first += tile_rows) {
    tile->rows = slice(segment.rows, first, tile_rows);
    mixture_->screen.multiply(segment, first, *tile);
    if (selection_.top_k == 1) {
      take_best(*tile, first, segment);
    } else {
      share_among_best(*tile, first, segment);
    }
    add_objective(*tile, first, segment);
  }
}

void MixtureCoding::take_best(Tile& tile, Index first, Segment& segment) const {
  const kernels::Table& kernels = kernels::active();
  const kernels::Components components = mixture_->components();
  std::int32_t leaders[kMaxTile], starts[2];
  mixture_->screen.lead(tile, leaders);
  Code* codes = resized(segment.codes, first + tile.rows.count) + first;
  for (std::int32_t i = 0; i < tile.rows.count; ++i) {
    if (leaders[i] < 0) {
      float* exact = tile.exact.data();
      kernels.list_candidates(slice(tile.scores, i, 1), i, tile.thresholds + i,
                              tile.candidates.data(), starts);
      kernels.rescore(tile.rows, components, tile.candidates.data(), starts[1], exact);
      leaders[i] = tile.candidates[std::max_element(exact, exact + starts[1]) - exact] &
                   kernels::kComponentBits;
    }
    codes[i] = {static_cast<std::int32_t>(first) + i, leaders[i], 1};
    leaders[i] += i << kernels::kRowShift;
  }
  if (needs_objective) kernels.rescore(tile.rows, components, leaders, tile.rows.count, tile.bests);
}

void MixtureCoding::share_among_best(Tile& tile, Index first, Segment& segment) const {
  mixture_->screen.bound(selection_, tile);
  tile.listed = 0;
  select(tile, 0, tile.rows.count);
  if (selection_.top_k == 0 && mixture_->has_variances) {
    kernels::active().add_tails(tile.scores, tile.thresholds, tile.bests, tile.totals);
  }
  emit(tile, first, segment);
}

void MixtureCoding::add_objective(const Tile& tile, Index first, Segment& segment) const {
  for (Index i = 0; needs_objective && i < tile.rows.count; ++i) {
    const double score = mixture_->top_constant + tile.bests[i] +
                         (selection_.top_k == 1 ? 0 : std::log(tile.totals[i]));
    segment.objective += segment.weights.empty() ? score : score * segment.weights[first + i];
  }
}

void MixtureCoding::select(Tile& tile, Index first, Index count) const {
  const kernels::Table& kernels = kernels::active();
  std::int32_t starts[kMaxTile + 1];
  std::int32_t* candidates = &tile.candidates[tile.listed];
  float *exact = &tile.exact[tile.listed], *shares = &tile.shares[tile.listed];
  kernels.list_candidates(slice(tile.scores, first, count), first, tile.thresholds + first,
                          candidates, starts);
  kernels.rescore(tile.rows, mixture_->components(), candidates, starts[count], exact);
  kernels.share_out(exact, starts, count, selection_, shares, tile.bests + first,
                    tile.cutoffs + first, tile.totals + first);
  const bool again = tile.listed > 0;
  tile.listed += starts[count];
  for (Index i = 0; !again && i < count; ++i) {
    const float needed = tile.cutoffs[i] - tile.offsets[i];
    if (needed >= tile.thresholds[i]) continue;
    tile.thresholds[i] = needed;
    std::fill(shares + starts[i], shares + starts[i + 1], 0.0f);
    select(tile, i, 1);
  }
}

void MixtureCoding::emit(const Tile& tile, Index first, Segment& segment) const {
  const Index count = tile.rows.count, before = static_cast<Index>(segment.codes.size());
  float scales[kMaxTile];
  for (Index i = 0; i < count; ++i) scales[i] = 1 / tile.totals[i];
  Code* const begin = resized(segment.codes, before + tile.listed);
  Code* next = begin + before;
  for (Index at = 0, end = tile.listed; at < end; ++at) {
    const std::int32_t i = tile.candidates[at] >> kernels::kRowShift;
    const float share = tile.shares[at] * scales[i];
    *next = {static_cast<std::int32_t>(first) + i, tile.candidates[at] & kernels::kComponentBits,
             share};
    next += share > least_share_;
  }
  segment.codes.resize(next - begin);
}

}  // namespace fishercore
