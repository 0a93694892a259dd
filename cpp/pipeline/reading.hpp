// From the caller's set to checked segments of padded floats.
#pragma once

#include "pipeline/coding.hpp"

namespace fishercore {

constexpr Index bytes_of(Element element) {
  constexpr Index kBytes[] = {4, 8, 2, 1};
  return kBytes[static_cast<int>(element)];
}

/// A set, checked against a coding and cut into segments. The cuts depend on the sizes alone, which
/// fixes the order of every sum whatever the number of threads.
class SegmentedSet {
 public:
  SegmentedSet(const Descriptors& set, const Coding& coding);

  Index segments() const { return ceil_div(set_.count, segment_rows_); }
  Index number() const { return set_.number; }
  /// The descriptors of positive weight, and the mean of those weights, which segments divide out.
  Index weighted_count() const { return weighted_count_; }
  double weight_unit() const { return weight_unit_; }

  /// Says which set is read after this one, so that it can be fetched in time.
  void precede(const SegmentedSet& next) { next_ = &next; }
  /// `threads` take the segments in turn.
  void read(Index index, Segment& segment, Index threads = 1) const;
  /// Refuses a set whose longest descriptor, though not zero, is too short for the coding.
  void check_longest(float squared_length) const;

 private:
  void measure_weights();
  Upcoming input_of(Index index) const;
  [[noreturn]] void refuse_row(const Segment& segment, Index i) const;

  Descriptors set_;
  const Coding* coding_;
  const SegmentedSet* next_ = nullptr;
  Index segment_rows_;
  Index weighted_count_;
  double weight_unit_ = 1;
};

}  // namespace fishercore
