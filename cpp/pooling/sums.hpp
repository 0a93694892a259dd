// Sum pooling: the segments of a set, added in order.
#pragma once

#include "fishercore/encoder.hpp"
#include "pooling/segment.hpp"

namespace fishercore {

/// Float sums over a bounded number of segments.
class Sums {
 public:
  void reset(const Coder& coder);
  void add_members(const Segment& segment, const Coder& coder);
  /// Adds blocks `begin` to `end` of `other`, and with block 0 what belongs to no block.
  void add(const Sums& other, Index begin, Index end);

  /// Null for a block that nothing was added to, which saves clearing and reading it.
  const float* terms(Index block) const {
    return started_[block] ? terms_.data() + block * block_floats_ : nullptr;
  }
  /// Sets a block to zeros, for the caller to fill.
  float* start(Index block);

  std::vector<double> mass;
  double objective = 0;
  float longest = 0;  ///< The largest squared length.

 private:
  Buffer<float> terms_;
  Buffer<std::uint8_t> started_;
  Index block_floats_ = 0;
};

/// Sums a set, with its weights scaled to average one.
void sum_set(const SegmentedSet& set, const Coder& coder, Sums& sums, const Execution& execution);

Statistics statistics_of(const Descriptors& set, const Coder& coder, const Execution& execution);

/// Turns statistics into the sums that sum_set gives.
void restore_sums(const Statistics& total, const Coder& coder, Sums& sums);

}  // namespace fishercore
