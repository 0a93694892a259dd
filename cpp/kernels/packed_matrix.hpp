// Matrices in the kernels' layouts, with their memory.
#pragma once

#include <algorithm>

#include "kernels/table.hpp"
#include "runtime/memory.hpp"

namespace fishercore {

using kernels::Code;
using kernels::ConstRows;
using kernels::Rows;
using kernels::Upcoming;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index padded(Index width) { return ceil_div(width, kernels::kPad) * kernels::kPad; }

/// A stride for rows of `width`, off the powers of two that would crowd them into few cache sets.
constexpr Index stride_for(Index width) {
  return padded(width) + (padded(width) % 128 == 0 ? kernels::kPad : 0);
}

template <class T>
T* row(const kernels::RowsOf<T>& rows, Index i) {
  return rows.data + i * rows.stride;
}

inline const float* row(Matrix matrix, Index i) { return matrix.data + i * matrix.columns; }

inline Rows slice(Rows rows, Index first, Index most) {
  return {row(rows, first), std::min(most, rows.count - first), rows.width, rows.stride};
}

inline ConstRows read_only(Rows rows) { return {rows.data, rows.count, rows.width, rows.stride}; }

/// Unset rows in `buffer`. A vector may be loaded from anywhere in them.
inline Rows rows_in(Buffer<float>& buffer, Index count, Index width) {
  const Index stride = stride_for(width);
  return {resized(buffer, count * stride + kernels::kPad), count, padded(width), stride};
}

/// Padded rows that start as zeros. A vector may be loaded from anywhere in them.
class PaddedMatrix {
 public:
  PaddedMatrix() = default;
  PaddedMatrix(Index count, Index width);
  explicit PaddedMatrix(Matrix matrix);

  Rows rows() { return {data_.data(), count_, padded(width_), stride_for(width_)}; }
  ConstRows rows() const { return {data_.data(), count_, padded(width_), stride_for(width_)}; }
  float* operator[](Index i) { return row(rows(), i); }
  const float* operator[](Index i) const { return row(rows(), i); }

 private:
  Buffer<float> data_;
  Index count_ = 0;
  Index width_ = 0;
};

/// The right-hand side of the tile product: x -> matrix x + bias.
class PackedMatrix {
 public:
  PackedMatrix() = default;
  /// Takes `depth` columns of `matrix`. The bias starts as zeros.
  PackedMatrix(ConstRows matrix, Index depth, kernels::Arithmetic arithmetic = {});

  Index columns() const { return static_cast<Index>(bias_.size()); }  ///< Padded.
  Buffer<float>& bias() { return bias_; }
  const Buffer<float>& bias() const { return bias_; }
  /// How many rows to multiply at a time, so that they are still in cache when they are used.
  Index tile_rows() const;
  void multiply(Rows rows, Rows out, Upcoming upcoming = {}) const;

 private:
  Buffer<float> panels_;
  Buffer<float> bias_;
  Index depth_ = 0;
  kernels::Arithmetic arithmetic_{};
};

/// out = left right, for a matrix that is used too few times to be worth packing.
void multiply(Rows left, ConstRows right, Rows out, Upcoming upcoming = {});

/// The squared length of a row, in double.
double squared_length(const float* values, Index count);

}  // namespace fishercore
