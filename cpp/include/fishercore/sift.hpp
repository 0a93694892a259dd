// Dense SIFT with a flat window, at one scale. docs/methods.md has the definition.
#pragma once

#include "fishercore/execution.hpp"
#include "fishercore/views.hpp"

namespace fishercore {

struct SiftSettings {
  Index step = 4;
  Index bin_size = 8;
  bool root = false;  ///< RootSIFT: the square root of the descriptor scaled to unit sum.
};

constexpr Index kSiftWidth = 128;

/// How many patches fit along a side of `pixels`.
Index sift_patches(Index pixels, const SiftSettings&);

/// Writes one descriptor for each patch, row by row. Gray levels run from 0 to 255.
void dense_sift(Matrix image, const SiftSettings&, float* out, const Execution& = {});

}  // namespace fishercore
