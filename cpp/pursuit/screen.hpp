// Rough slopes for dense descriptors, at half the cost of exact ones.
#pragma once

#include "kernels/packed_matrix.hpp"

namespace fishercore {

/// A product whose two sides are scaled to a fixed length and rounded to int16, as in
/// mixture/screen.hpp. By Cauchy and Schwarz, an entry is off by at most the step of its row times
/// `error_per_step` of its column. The pursuit checks each of its steps against that margin.
class RoughProduct {
 public:
  explicit RoughProduct(Rows atoms);

  /// Whether, on this processor, it saves more than checking so many steps costs.
  static bool pays(Index width, Index atoms, Index steps, bool hybrid);
  /// Whether a row is for this product. The float one is quicker where it can skip zeros. Only the
  /// row itself decides, so that its code does not depend on its company.
  static bool suits(const float* row, float squared_length);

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
