// Batching: threads share the sets when there are many, and each set when there are few.
#include <cmath>

#include "pooling/plan.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

void encode_set(const Encoder::Plan& plan, const SegmentedSet& set, float* out,
                const Execution& execution) {
  const Scratch<Sums> sums;
  double factor = 1;
  if (plan.pooling.ridge > 0) {
    factor = generalized_max_pool(set, plan, *sums, execution);
  } else {
    sum_set(set, *plan.coder, *sums, execution);
  }
  const auto count = static_cast<double>(set.weighted_count());
  normalise(plan, {*sums, count, factor, set.number()}, out, execution);
}

}  // namespace

Encoder make_encoder(std::unique_ptr<const Coder> coder, Layout layout, const Pooling& pooling) {
  if (!(pooling.power > 0 && std::isfinite(pooling.power))) {
    refuse("power must be positive and finite, not ", pooling.power);
  }
  check_non_negative(pooling.ridge, "ridge");
  if (layout.blocks.empty() && layout.scalars.empty()) refuse("parts must name at least one part");
  if (layout.blocks.empty() && pooling.ridge > 0) {
    refuse("generalized max pooling needs a part with blocks");
  }
  return Encoder(std::make_shared<const Encoder::Plan>(
      Encoder::Plan{std::move(coder), std::move(layout), pooling}));
}

Encoder::Encoder(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

Index Encoder::width() const { return plan_->coder->width; }

Index Encoder::size() const {
  const Layout& layout = plan_->layout;
  return static_cast<Index>(layout.scalars.size() + layout.blocks.size() * width());
}

void Encoder::encode(const std::vector<Descriptors>& sets, float* out,
                     const Execution& execution) const {
  // A set that one thread takes alone cannot be interrupted, so it has to be a short one.
  constexpr Index kMostSegmentsAlone = 16;
  const auto count = static_cast<Index>(sets.size());
  const Index threads = count > 1 ? thread_count(execution) : 1;
  std::vector<SegmentedSet> segmented;
  for (const Descriptors& set : sets) segmented.emplace_back(set, *plan_->coder);
  for (Index begin = 0, end = 0; begin < count; begin = end) {
    while (end < count && segmented[end].segments() <= kMostSegmentsAlone) ++end;
    if (threads > 1 && end - begin >= 2 * threads) {
      parallel_for(end - begin, execution, [&](Index i) {
        encode_set(*plan_, segmented[begin + i], out + (begin + i) * size(), Execution{1});
      });
      continue;
    }
    end = std::min(end + 1, count);
    for (Index i = begin; i < end; ++i)
      encode_set(*plan_, segmented[i], out + i * size(), execution);
  }
}

Statistics Encoder::statistics(const Descriptors& piece, const Execution& execution) const {
  if (plan_->pooling.ridge > 0) refuse("generalized max pooling needs the whole set at once");
  return statistics_of(piece, *plan_->coder, execution);
}

void Encoder::finish(const Statistics& total, float* out) const {
  const Scratch<Sums> sums;
  restore_sums(total, *plan_->coder, *sums);
  normalise(*plan_, {*sums, total.count, 1, 0}, out, Execution{1});
}

}  // namespace fishercore
