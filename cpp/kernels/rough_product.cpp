#include "kernels/rough_product.hpp"

#include <cmath>

namespace fishercore {
namespace {

using kernels::kMaxTile;

/// Rounds at most kMaxTile rows into `pairs`, which are half as wide.
void round_to_pairs(Rows rows, const float* squared_lengths, Rows pairs, float* steps) {
  const float unstretched = 1;
  float unused[kMaxTile];
  kernels::active().round_rows(
      rows, {nullptr, &unstretched, rows.width / 2, false, 1e38f, squared_lengths}, pairs, unused,
      steps);
}

}  // namespace

RoughProduct::RoughProduct(Rows matrix) : steps_(padded(matrix.count), 0.0f) {
  PaddedMatrix pairs(matrix.count, matrix.width / 2);
  for (Index first = 0; first < matrix.count; first += kMaxTile) {
    float squared_lengths[kMaxTile];
    const Rows tile = slice(matrix, first, kMaxTile);
    kernels::active().squared_lengths(tile, squared_lengths);
    round_to_pairs(tile, squared_lengths, slice(pairs.rows(), first, kMaxTile), &steps_[first]);
  }
  pairs_ =
      PackedMatrix(std::as_const(pairs).rows(), matrix.width / 2, kernels::Arithmetic::int16_pairs);
  // Each side's rounding is at most 1/2 in each number; 1 covers float arithmetic.
  const float errors = std::sqrt(static_cast<float>(matrix.width)) + 1;
  error_ = errors * (kernels::kPairLength + errors);
}

float RoughProduct::error_per_step(Index first, Index count) const {
  return error_ * *std::max_element(&steps_[first], &steps_[first] + count);
}

void RoughProduct::multiply(Rows rows, const float* squared_lengths, Rows out, float* row_steps,
                            Upcoming upcoming) const {
  struct Pairs : Buffer<float> {};
  const Scratch<Pairs> buffer;
  const Rows pairs = rows_in(*buffer, rows.count, rows.width / 2);
  round_to_pairs(rows, squared_lengths, pairs, row_steps);
  pairs_.multiply(pairs, out, upcoming);
  kernels::active().unscale_products(out, {row_steps, steps_.data(), pairs_.bias().data()});
}

}  // namespace fishercore
