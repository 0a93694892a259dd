// A cheap upper bound on every score of a mixture.
#pragma once

#include "pooling/segment.hpp"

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
    float row_steps[kernels::kMaxTile];
    float offsets[kernels::kMaxTile];  ///< What each row's scores leave out.
    /// The least score that will be selected: a guess from `bound`, and certain from `lead`.
    float thresholds[kernels::kMaxTile];
    Buffer<float> pairs, products, scratch;
  };

  Index tile_rows() const { return product_.tile_rows(); }
  /// Leaves the products of some rows of a segment in bounds.scores, for `bound` or `lead`.
  void multiply(const Segment& segment, Index first, Bounds& bounds) const;
  /// Turns the products into bounds on the scores.
  void bound(const kernels::Selection& selection, Bounds& bounds) const;
  /// Gives each row's best component, or -1 if the rounding leaves that in doubt. Only the
  /// products of those rows become bounds.
  void lead(Bounds& bounds, std::int32_t* leaders) const;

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
  Buffer<float> spreads_;  ///< The most that a bound is too high, for a row step of one.
  float offset_factor_ = 0;
  float overshoot_per_step_ = 0;
  float longest_squared_ = 0;  ///< A longer a could overflow, so its row skips the screen.
};

}  // namespace fishercore
