// A product in int16, at about half the cost of one in float.
#pragma once

#include "kernels/packed_matrix.hpp"

namespace fishercore {

/// A product whose two sides are scaled to a fixed length and rounded to int16, as in
/// mixture/screen.hpp. By Cauchy and Schwarz, an entry is off by at most the step of its row times
/// `error_per_step` of its column.
class RoughProduct {
 public:
  explicit RoughProduct(Rows matrix);

  /// For the worst of `count` columns.
  float error_per_step(Index first, Index count) const;
  /// At most kMaxTile rows. Also gives the step of each.
  void multiply(Rows rows, const float* squared_lengths, Rows out, float* row_steps,
                Upcoming upcoming) const;

 private:
  PackedMatrix pairs_;
  Buffer<float> steps_;  ///< What one unit of each column's integers stands for.
  float error_;
};

}  // namespace fishercore
