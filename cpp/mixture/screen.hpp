// A cheap upper bound on every score of a mixture.
#pragma once

#include "kernels/packed_matrix.hpp"

namespace fishercore {

struct PackedMixture;

/// With y = x - origin, a score is a bias plus a . w, where a = [y, y^2] (for a codebook a = y,
/// and -|y|^2 / 2 is left out). Both vectors are scaled to a fixed length and rounded to int16,
/// which multiplies up to twice as fast as float. By Cauchy and Schwarz the rounding moves their
/// product by at most a constant, and adding that constant makes the result an upper bound.
class Screen {
 public:
  Screen() = default;
  explicit Screen(const PackedMixture& mixture);

  struct Bounds {
    Rows scores;
    float offsets[kernels::kMaxTile];  ///< What each row's scores leave out.

    float thresholds[kernels::kMaxTile];  ///< A guess at the least score that will be selected.
    Buffer<float> pairs, products, scratch;
  };

  Index tile_rows() const { return product_.tile_rows(); }
  void bound(Rows rows, const float* squared_lengths, const kernels::Selection& selection,
             Bounds& bounds) const;

 private:
  void choose_frame(const PackedMixture& mixture);

  bool with_squares_ = false;
  bool plain_ = false;  ///< Whether a is only a moderate multiple of x.
  Index slots_ = 0;
  Buffer<float> origin_;
  Buffer<float> stretch_;  ///< Evens out the dimensions, so that none is lost in the rounding.
  PackedMatrix product_;
  Buffer<float> steps_;  ///< What one unit of each component's integers stands for.
  Buffer<float> biases_;
  float offset_factor_ = 0;
  float overshoot_per_step_ = 0;
  float longest_squared_ = 0;  ///< A longer a could overflow, so its row skips the screen.
};

}  // namespace fishercore
