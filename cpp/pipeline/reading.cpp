#include "pipeline/reading.hpp"

#include <cmath>

namespace fishercore {
namespace {

Index rows_per_segment(Index count, const Coding& coding) {
  constexpr Index kCachedFloats = 3 << 15, kRowOverhead = 4096, kWorthSplitting = 1 << 20;
  // Each segment passes over the whole model and its sums, which only enough rows repay.
  const Index repaying = coding.owners.moments > 0 ? 2 * coding.owners.count * coding.owners.moments
                                                   : coding.owners.count / 4;
  const Index least = std::clamp<Index>(repaying, 24, 256);
  Index segments =
      ceil_div(count, std::clamp<Index>(kCachedFloats / padded(coding.width), least, 1024));
  const Index work = count * (padded(coding.owners.count) * coding.width + kRowOverhead);
  if (count >= 24 && work >= kWorthSplitting) segments += segments % 2;
  // Whole register tiles of the product, except at the end.
  return segments > 0 ? ceil_div(ceil_div(count, segments), 6) * 6 : 1;
}

}  // namespace

SegmentedSet::SegmentedSet(const Descriptors& set, const Coding& coding)
    : set_(set),
      coding_(&coding),
      segment_rows_(rows_per_segment(set.count, coding)),
      weighted_count_(set.count) {
  if (set.count > 0 && set.width != coding.width) {
    refuse_set(set.number, "has descriptors of width ", set.width, ", but the model takes ",
               coding.width, set.count == coding.width ? "; its transpose would fit" : "");
  }
  if (set.weights) measure_weights();
}

void SegmentedSet::measure_weights() {
  double largest = 0, total = 0;
  for (Index i = 0; i < set_.count; ++i) {
    const double weight = set_.weights[i];
    if (!(weight >= 0 && std::isfinite(weight))) {
      throw SetError(
          set_.number, set_.pick ? set_.pick[i] : i,
          joined("has the weight ", weight, ", but weights must be finite and not negative"));
    }
    weighted_count_ -= weight == 0;
    largest = std::max(largest, weight);
  }
  if (weighted_count_ == 0) return;
  for (Index i = 0; i < set_.count; ++i) total += set_.weights[i] / largest;
  weight_unit_ = total / static_cast<double>(weighted_count_) * largest;
}

Upcoming SegmentedSet::input_of(Index index) const {
  if (index >= segments())
    return next_ && segments() > 0 ? next_->input_of(index - segments()) : Upcoming{};
  if (set_.pick || set_.row_bytes != set_.width * bytes_of(set_.element)) return {};
  const Index first = index * segment_rows_;
  return {static_cast<const char*>(set_.data) + first * set_.row_bytes,
          std::min(segment_rows_, set_.count - first) * set_.row_bytes};
}

void SegmentedSet::read(Index index, Segment& segment, Index threads) const {
  segment.upcoming = input_of(index + threads);
  segment.first = index * segment_rows_;
  const Index count = std::min(segment_rows_, set_.count - segment.first);
  // Kernels may read the rows that pad the count.
  segment.rows = slice(rows_in(segment.storage, padded(count), coding_->row_width), 0, count);
  segment.rows.width = padded(set_.width);
  float* lengths = resized(segment.squared_lengths, count);
  kernels::active().read_rows(set_, segment.first, segment.rows, lengths);
  const float limit = static_cast<float>(coding_->max_length * coding_->max_length);
  if (const float* bad = first_beyond(lengths, count, limit)) refuse_row(segment, bad - lengths);
  segment.weights.resize(set_.weights ? count : 0);
  for (std::size_t i = 0; i < segment.weights.size(); ++i) {
    segment.weights[i] = static_cast<float>(set_.weights[segment.first + i] / weight_unit_);
  }
  segment.codes.clear();
  segment.objective = 0;
}

void SegmentedSet::refuse_row(const Segment& segment, Index i) const {
  const Index at = set_.pick ? set_.pick[segment.first + i] : segment.first + i;
  const void* source = static_cast<const char*>(set_.data) + at * set_.row_bytes;
  for (Index j = 0; j < set_.width; ++j) {
    const double value = set_.element == Element::float64 ? static_cast<const double*>(source)[j]
                                                          : row(segment.rows, i)[j];
    if (std::isfinite(value)) continue;
    throw SetError(set_.number, at, std::isnan(value) ? "holds NaN" : "holds infinity");
  }
  throw SetError(set_.number, at,
                 joined("is too large: a length above ", coding_->max_length,
                        " would overflow float32 arithmetic"));
}

void SegmentedSet::check_longest(float squared_length) const {
  if (squared_length >= coding_->min_length * coding_->min_length) return;
  Segment segment;
  for (Index index = 0; index < segments(); ++index) {
    read(index, segment);
    for (Index i = 0; i < segment.rows.count; ++i) {
      const float* x = row(segment.rows, i);
      if (std::all_of(x, x + set_.width, [](float value) { return value == 0; })) continue;
      refuse_set(set_.number, "is too small: lengths under ", coding_->min_length,
                 " underflow float32 arithmetic, so scale the descriptors up");
    }
  }
}

}  // namespace fishercore
