// Batching: threads share the sets when there are many, and each set when there are few.
#include <cmath>

#include "pipeline/plan.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {

bool Encoder::Plan::write(Sums& sums, double count, Index number, float* out,
                          const Execution& execution) const {
  if (count > 0) coding->finish(sums, count);
  return normalise(layout, normalisation, {sums, count, 1, number}, out, execution);
}

bool Encoder::Plan::encode(const SegmentedSet& set, float* out, const Execution& execution) const {
  const Scratch<Sums> sums;
  const auto count = static_cast<double>(set.weighted_count());
  if (ridge == 0) {
    sum_set(set, *coding, *sums, execution);
    return write(*sums, count, set.number(), out, execution);
  }
  std::vector<Segment> segments(set.segments());
  parallel_for(set.segments(), execution, [&](Index i) {
    set.read(i, segments[i]);
    coding->code(segments[i]);
    segments[i].group(coding->owners.count, false);
    segments[i].merge_repeats();
  });
  sums->reset(coding->owners);
  const double factor =
      generalized_max_pool(segments, coding->owners, layout, ridge, count, *sums, execution);
  set.check_longest(sums->longest);
  return normalise(layout, normalisation, {*sums, count, factor, set.number()}, out, execution);
}

Encoder make_encoder(std::shared_ptr<const Coding> coding, Layout layout, const Pooling& pooling,
                     const Normalisation& defaults) {
  const Normalisation steps{pooling.power.value_or(defaults.power),
                            pooling.intra.value_or(defaults.intra),
                            pooling.l2.value_or(defaults.l2)};
  if (!(steps.power > 0 && std::isfinite(steps.power))) {
    refuse("power must be positive and finite, not ", steps.power);
  }
  check_non_negative(pooling.ridge, "ridge");
  if (layout.size() == 0) refuse("parts must name at least one part");
  if (layout.blocks.empty() && pooling.ridge > 0) {
    refuse("generalized max pooling needs a part with blocks");
  }
  return Encoder(std::make_shared<const Encoder::Plan>(
      Encoder::Plan{std::move(coding), std::move(layout), steps, pooling.ridge, {}}));
}

Encoder::Encoder(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

Index Encoder::width() const { return plan_->coding->width; }

Index Encoder::size() const {
  Index cells = plan_->grids.empty() ? 1 : 0;
  for (const Grid& grid : plan_->grids) cells += grid.rows * grid.columns;
  return cells * plan_->layout.size();
}

void Encoder::encode(const std::vector<Descriptors>& sets, float* out,
                     const Execution& execution) const {
  // A set that one thread takes alone holds up the others, so it has to be a short one.
  constexpr Index kMostSegmentsAlone = 16;
  const auto count = static_cast<Index>(sets.size());
  const Index threads = count > 1 ? thread_count(execution) : 1;
  std::vector<SegmentedSet> segmented;
  segmented.reserve(count);
  for (const Descriptors& set : sets) segmented.emplace_back(set, *plan_->coding);
  for (Index i = 1; i < count; ++i) segmented[i - 1].precede(segmented[i]);
  const auto encode_set = [&](Index i, const Execution& inner) {
    if (plan_->grids.empty()) {
      plan_->encode(segmented[i], out + i * size(), inner);
    } else {
      plan_->encode_cells(sets[i], out + i * size(), inner);
    }
  };
  for (Index begin = 0, end = 0; begin < count; begin = end) {
    while (end < count && segmented[end].segments() <= kMostSegmentsAlone) ++end;
    if (threads > 1 && end - begin >= 2 * threads) {
      // Each task takes a run of neighbours, and the runs shrink so that the threads end together.
      std::vector<Index> cuts{begin};
      while (cuts.back() < end)
        cuts.push_back(cuts.back() + ceil_div(end - cuts.back(), 4 * threads));
      parallel_for(static_cast<Index>(cuts.size()) - 1, execution, [&](Index run) {
        for (Index i = cuts[run]; i < cuts[run + 1]; ++i) encode_set(i, Execution{1});
      });
      continue;
    }
    end = std::min(end + 1, count);
    for (Index i = begin; i < end; ++i) encode_set(i, execution);
  }
}

Statistics Encoder::statistics(const Descriptors& piece, const Execution& execution) const {
  if (plan_->ridge > 0) refuse("generalized max pooling needs the whole set at once");
  if (!plan_->grids.empty()) refuse("pooling in cells needs the whole set at once");
  return statistics_of(piece, *plan_->coding, execution);
}

void Encoder::finish(const Statistics& total, float* out) const {
  const Scratch<Sums> sums;
  restore_sums(total, plan_->coding->owners, *sums);
  plan_->write(*sums, total.count, 0, out, Execution{1});
}

}  // namespace fishercore
