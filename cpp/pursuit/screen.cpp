#include "pursuit/screen.hpp"

#include <cmath>

namespace fishercore {
namespace {

using kernels::kMaxTile;

constexpr Index kLeastWidth = 256;

/// Rounds at most kMaxTile rows into `pairs`, which are half as wide.
void round_to_pairs(Rows rows, const float* squared_lengths, Rows pairs, float* steps) {
  const float unstretched = 1;
  float unused[kMaxTile];
  kernels::active().round_rows(
      rows, {nullptr, &unstretched, rows.width / 2, false, 1e38f, squared_lengths}, pairs, unused,
      steps);
}

}  // namespace

RoughProduct::RoughProduct(Rows atoms) : steps_(padded(atoms.count), 0.0f) {
  PaddedMatrix pairs(atoms.count, atoms.width / 2);
  for (Index first = 0; first < atoms.count; first += kMaxTile) {
    float squared_lengths[kMaxTile];
    const Rows tile = slice(atoms, first, kMaxTile);
    kernels::active().squared_lengths(tile, squared_lengths);
    round_to_pairs(tile, squared_lengths, slice(pairs.rows(), first, kMaxTile), &steps_[first]);
  }
  pairs_ =
      PackedMatrix(std::as_const(pairs).rows(), atoms.width / 2, kernels::Arithmetic::int16_pairs);
  // Each side's rounding is at most 1/2 in each number; 1 covers float arithmetic.
  const float errors = std::sqrt(static_cast<float>(atoms.width)) + 1;
  error_ = errors * (kernels::kPairLength + errors);
}

bool RoughProduct::pays(Index width, Index atoms, Index steps, bool hybrid) {
  const bool fused = kernels::active().can_fuse_pairs(), avx2 = kernels::active().lanes == 8;
  // Measured: checking a step costs what so many atoms save, and a hybrid's two products cost more
  // than one.
  const Index least_atoms = (fused ? 11 : 16) * steps + (hybrid ? 30000 / width : 0);
  return (fused || avx2) && width >= kLeastWidth && atoms >= least_atoms;
}

bool RoughProduct::suits(const float* row, float squared_length) {
  // The rounding does not scale up what is shorter.
  return squared_length > 1e-12f && kernels::active().count_zeros(row, 128) < 16;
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
