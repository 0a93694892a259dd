// What differs between encoders: the code of a descriptor, and the term that it adds to its owners.
#pragma once

#include "pooling/sums.hpp"
#include "runtime/checks.hpp"

namespace fishercore {

class Coding {
 public:
  /// For descriptors of `width`, scored against `count` components or atoms.
  Coding(Index width, Index count) : width(width), row_width(width), owners{count, width} {}
  virtual ~Coding() = default;

  /// Fills segment.codes.
  virtual void code(Segment&) const {}
  /// Codes a segment and adds it to each sum once, which keeps the bits free of the thread count.
  /// Under max pooling, weights only mask.
  virtual void pool(Segment& segment, Sums& sums) const {
    code(segment);
    segment.group(owners.count, !owners.mass_is_max);
    sums.add_members(segment);
  }
  /// Changes the sums of a whole set of `count` descriptors, before they are normalised.
  virtual void finish(Sums&, double /*count*/) const {}

  Index width;
  Index row_width;  ///< A coding may append columns to the descriptors.
  Owners owners;
  double max_length = kMaxLength;
  double min_length = 0;  ///< For the longest descriptor of a set that is not all zeros.
};

}  // namespace fishercore
