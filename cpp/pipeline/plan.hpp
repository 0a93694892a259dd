// An encoder is a coding, a layout of its sums in the vector, and the pooling options.
#pragma once

#include "pipeline/summing.hpp"
#include "pooling/layout.hpp"

namespace fishercore {

struct Encoder::Plan {
  std::shared_ptr<const Coding> coding;
  Layout layout;
  Normalisation normalisation;
  double ridge;
  std::vector<Grid> grids;  ///< Empty for one vector of the whole set.

  /// Finishes and normalises the sums of `count` descriptors. Returns whether the vector is not
  /// zero.
  bool write(Sums& sums, double count, Index number, float* out, const Execution&) const;
  /// The same from the descriptors, whatever the grids.
  bool encode(const SegmentedSet& set, float* out, const Execution&) const;
  void encode_cells(const Descriptors& set, float* out, const Execution&) const;
};

Encoder make_encoder(std::shared_ptr<const Coding> coding, Layout layout, const Pooling& pooling,
                     const Normalisation& defaults);

}  // namespace fishercore
