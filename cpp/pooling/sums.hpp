// Sum pooling and max pooling.
#pragma once

#include "pooling/segment.hpp"

namespace fishercore {

/// Float sums over a bounded number of segments.
class Sums {
 public:
  void reset(const Owners& owners);
  /// Adds a segment that has been grouped.
  void add_members(const Segment& segment);
  /// Adds owners `begin` to `end` of `other`, and with owner 0 what belongs to none.
  void add(const Sums& other, Index begin, Index end);
  /// Changes the unit of weight.
  void multiply(double factor);

  /// Null for an owner that nothing was added to, which saves clearing and reading it.
  const float* terms(Index owner) const {
    return started_[owner] ? terms_.data() + owner * floats_ : nullptr;
  }
  /// An owner's terms, for the caller to change. They start as zeros.
  float* start(Index owner);

  std::vector<double> mass;
  double objective = 0;
  float longest = 0;  ///< The largest squared length, until one is long enough for the coding.

 private:
  Owners owners_{};
  Buffer<float> terms_;
  Buffer<std::uint8_t> started_;
  Index floats_ = 0;
};

}  // namespace fishercore
