#include "kernels/packed_matrix.hpp"

#include <cassert>

namespace fishercore {
namespace {

void multiply_tiles(Rows rows, const kernels::Panels& panels, Rows out, Upcoming upcoming) {
  assert(rows.width >= panels.depth && out.width >= panels.columns && out.count >= rows.count);
  struct Indices : Buffer<std::int32_t> {};
  const Scratch<Indices> indices;
  indices->resize(kernels::kMaxTile * kernels::kDepthBlock + kernels::kOverrun);
  for (Index first = 0; first < rows.count; first += kernels::kMaxTile) {
    kernels::active().multiply(slice(rows, first, kernels::kMaxTile), panels,
                               slice(out, first, kernels::kMaxTile), indices->data(), upcoming);
  }
}

}  // namespace

PaddedMatrix::PaddedMatrix(Index count, Index width)
    : data_(count * stride_for(width) + kernels::kPad, 0.0f), count_(count), width_(width) {}

PaddedMatrix::PaddedMatrix(Matrix matrix) : PaddedMatrix(matrix.rows, matrix.columns) {
  for (Index i = 0; i < count_; ++i) std::copy_n(row(matrix, i), width_, (*this)[i]);
}

PackedMatrix::PackedMatrix(ConstRows matrix, Index depth, kernels::Arithmetic arithmetic)
    : panels_(padded(matrix.count) * depth),
      bias_(padded(matrix.count), 0.0f),
      depth_(depth),
      arithmetic_(arithmetic) {
  kernels::active().pack(matrix, depth, columns(), panels_.data());
}

Index PackedMatrix::tile_rows() const {
  // A matrix that overflows the second-level cache is fetched again for every tile.
  constexpr std::size_t kCachedFloats = 1 << 17;
  return panels_.size() > kCachedFloats ? kernels::kMaxTile : kernels::kMaxTile / 2;
}

void PackedMatrix::multiply(Rows rows, Rows out, Upcoming upcoming) const {
  multiply_tiles(rows, {panels_.data(), bias_.data(), depth_, columns(), arithmetic_, 0}, out,
                 upcoming);
}

void multiply(Rows left, ConstRows right, Rows out, Upcoming upcoming) {
  const Buffer<float> no_bias(right.width, 0.0f);
  multiply_tiles(left, {right.data, no_bias.data(), right.count, right.width, {}, right.stride},
                 out, upcoming);
}

double squared_length(const float* values, Index count) {
  // Separate chains let the compiler use vectors without reordering a sum.
  double sums[8] = {};
  Index i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int j = 0; j < 8; ++j) sums[j] += double{values[i + j]} * values[i + j];
  }
  for (; i < count; ++i) sums[0] += double{values[i]} * values[i];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

}  // namespace fishercore
