// Screen, then rescore.
//
// The tile product gives an upper bound on every score, but one that suffers from cancellation.
// Components whose bound reaches a threshold are scored again from differences. The exact scores
// then show whether the threshold was low enough; if it was not, it is lowered to what they call
// for and the tile is selected once more. No component that matters can therefore be missed.
#include "mixture/assignment.hpp"

#include <cmath>

namespace fishercore {

using kernels::kMaxTile;

struct MixtureCoder::Tile {
  Rows rows;
  Rows scores;
  float offsets[kMaxTile];  ///< What a row's screening scores leave out.
  float thresholds[kMaxTile];
  float bests[kMaxTile];
  float leasts[kMaxTile];
  float totals[kMaxTile];
  std::int32_t starts[kMaxTile + 1];
  Buffer<std::int32_t> candidates;
  Buffer<float> exact, shares, centered, products;
};

MixtureCoder::MixtureCoder(std::shared_ptr<const PackedMixture> mixture, Index top_k,
                           double least_share, double sharpness)
    : Coder(mixture->width, mixture->count),
      mixture_(std::move(mixture)),
      least_share_(static_cast<float>(least_share)) {
  if (top_k < 0) refuse("top_k must not be negative");
  const Index kept = top_k < blocks ? top_k : 0;
  // What a top-k selection ignores is missing from its total, so it has to look further.
  const double ignored = std::max(kept > 0 ? least_share / 100 : least_share, 1e-37);
  selection_ = {kept, static_cast<float>(std::min(-std::log(ignored) / sharpness, 1e38)),
                static_cast<float>(std::min(sharpness, 1e38))};
  const kernels::Components components = mixture_->components();
  terms = {components.means, components.inverse_deviations, components.stride, 1};
  moments = mixture_->has_variances ? 2 : 1;
  max_length = mixture_->max_length;
}

void MixtureCoder::code(Segment& segment) const {
  const Scratch<Tile> tile;
  const Index tile_rows = mixture_->screen.tile_rows();
  const Index capacity = tile_rows * padded(blocks) + kernels::kOverrun;
  tile->candidates.resize(capacity);
  tile->exact.resize(capacity);
  tile->shares.resize(capacity);
  for (Index first = 0; first < segment.rows.count; first += tile_rows) {
    tile->rows = slice(segment.rows, first, tile_rows);
    screen(*tile, segment.squared_lengths.data() + first);
    if (!select(*tile)) select(*tile);
    if (selection_.top_k == 0 && mixture_->has_variances) {
      kernels::active().add_tails(tile->scores, tile->thresholds, tile->bests, tile->totals);
    }
    emit(*tile, first, segment);
  }
}

void MixtureCoder::screen(Tile& tile, const float* squared_lengths) const {
  const PackedMixture& mixture = *mixture_;
  const kernels::Table& kernels = kernels::active();
  const Index count = tile.rows.count;
  Rows factors = tile.rows;
  if (mixture.has_variances || mixture.has_origin) {
    factors = rows_in(tile.centered, count, (mixture.has_variances ? 2 : 1) * padded(width));
    kernels.center_rows(tile.rows, width, mixture.origin[0], mixture.has_variances, factors,
                        tile.offsets);
    squared_lengths = tile.offsets;
  }
  tile.scores = rows_in(tile.products, count, blocks);
  mixture.screen.multiply(factors, tile.scores);
  kernels.least_scores(tile.scores, selection_, tile.shares.data(), tile.thresholds);
  for (Index i = 0; i < count; ++i) {
    tile.offsets[i] = mixture.has_variances ? 0 : (mixture.rounding - 0.5f) * squared_lengths[i];
    // A guess at how far the bounds overshoot. A wrong one costs time, never the result.
    const float distance = std::abs(tile.thresholds[i] + tile.offsets[i]);
    tile.thresholds[i] -= mixture.slack + 4 * mixture.rounding * distance;
  }
}

bool MixtureCoder::select(Tile& tile) const {
  const kernels::Table& kernels = kernels::active();
  const Index count = tile.rows.count;
  kernels.list_candidates(tile.scores, tile.thresholds, tile.candidates.data(), tile.starts);
  kernels.rescore(tile.rows, mixture_->components(), tile.candidates.data(), tile.starts[count],
                  tile.exact.data());
  kernels.share_out(tile.exact.data(), tile.starts, count, selection_, tile.shares.data(),
                    tile.bests, tile.leasts, tile.totals);
  bool complete = true;
  for (Index i = 0; i < count; ++i) {
    const float needed = tile.leasts[i] - tile.offsets[i];
    complete &= needed >= tile.thresholds[i];
    tile.thresholds[i] = std::min(tile.thresholds[i], needed);
  }
  return complete;
}

void MixtureCoder::emit(const Tile& tile, Index first, Segment& segment) const {
  const Index count = tile.rows.count, before = static_cast<Index>(segment.codes.size());
  float scales[kMaxTile];
  for (Index i = 0; i < count; ++i) scales[i] = 1 / tile.totals[i];
  Code* const begin = room(segment.codes, before + tile.starts[count]);
  Code* next = begin + before;
  for (Index at = 0, end = tile.starts[count]; at < end; ++at) {
    const std::int32_t i = tile.candidates[at] >> kernels::kRowShift;
    const float share = tile.shares[at] * scales[i];
    *next = {static_cast<std::int32_t>(first) + i,
             tile.candidates[at] & ((1 << kernels::kRowShift) - 1), share};
    next += share > least_share_;
  }
  segment.codes.resize(next - begin);
  for (Index i = 0; needs_objective && i < count; ++i) {
    const double score = mixture_->top_constant + tile.bests[i] + std::log(tile.totals[i]);
    segment.objective += segment.weights.empty() ? score : score * segment.weights[first + i];
  }
}

}  // namespace fishercore
