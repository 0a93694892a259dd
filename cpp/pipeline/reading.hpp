// From the caller's set to checked segments of padded floats.
#pragma once

#include "pipeline/coding.hpp"

namespace fishercore {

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

  void read(Index index, Segment& segment) const;
  /// Refuses a set whose longest descriptor, though not zero, is too short for the coding.
  void check_longest(float squared_length) const;

 private:
  void measure_weights();
  [[noreturn]] void refuse_row(const Segment& segment, Index i) const;

  Descriptors set_;
  const Coding* coding_;
  Index segment_rows_;
  Index weighted_count_;
  double weight_unit_ = 1;
};

}  // namespace fishercore
