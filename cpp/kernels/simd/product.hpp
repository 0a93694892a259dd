// The tile product that scores descriptors against a packed model.
//
// Each block of the depth is summed from zero, in order, and then added to the total, which keeps
// the rounding of wide rows small. Skipping the zeros of a sparse row gives the same bits as the
// dense loop, so the choice between them is free.
#pragma once

#include "kernels/simd/arithmetic.hpp"
#include "kernels/simd/lanes.hpp"
#include "kernels/simd/masks.hpp"

namespace fishercore::kernels {
namespace {

constexpr int kPanelVectors = kManyRegisters ? 4 : 2;

/// The width of the next panel. Panels are balanced, since a narrow last one would be slow.
inline Index panel_width(Index columns_left) {
  const Index vectors = columns_left / kLanes;
  const Index panels = (vectors + kPanelVectors - 1) / kPanelVectors;
  return (vectors + panels - 1) / panels * kLanes;
}

/// Column k of `matrix` goes to out + k * stride, padded with zeros to whole vectors.
void transpose_rows(ConstRows matrix, float* out, Index stride) {
  for (Index j = 0; j < matrix.count; j += kLanes) {
    const Index present = smaller(kLanes, matrix.count - j);
    Index k = 0;
    for (; present == kLanes && k + kLanes <= matrix.width; k += kLanes) {
      Vec square[kLanes];
      load_transposed(row(matrix, j) + k, matrix.stride, square);
      for (Index i = 0; i < kLanes; ++i) store(out + (k + i) * stride + j, square[i]);
    }
    for (; k < matrix.width; ++k) {
      for (Index i = 0; i < kLanes; ++i)
        out[k * stride + j + i] = i < present ? row(matrix, j + i)[k] : 0.0f;
    }
  }
}

/// Turns the rows of `matrix` into `columns` columns, stored panel by panel and then by depth.
void pack(ConstRows matrix, Index depth, Index columns, float* out) {
  for (Index first = 0, width = 0; first < columns; first += width) {
    width = panel_width(columns - first);
    const Index present = smaller(width, matrix.count - first);
    if (present < width) std::memset(out + first * depth, 0, width * depth * sizeof(float));
    if (present > 0)
      transpose_rows({row(matrix, first), present, depth, matrix.stride}, out + first * depth,
                     width);
  }
}

/// Moves through upcoming input at a pace that lasts for a whole product.
struct Fetcher {
  const char* next;
  Index pace;  ///< Bytes for each step of the depth in a tile.
};

/// One panel over one block of the depth.
struct PanelProduct {
  Rows rows;
  Index depth;
  const float* panel;
  Index panel_stride;
  Index next_panel;   ///< How far on that is.
  ConstRows initial;  ///< The bias with a stride of zero, or the sums so far.
  Rows out;
  Fetcher& fetcher;
};

template <class Math, int R, int N>
FISHERCORE_FLATTEN void dense_tile(const PanelProduct& product, Index first) {
  Vec sums[R][N];
  const float* x[R];
  FISHERCORE_UNROLL
  for (int r = 0; r < R; ++r) {
    x[r] = row(product.rows, first + r);
    FISHERCORE_UNROLL
    for (int v = 0; v < N; ++v) sums[r][v] = Vec(0.0f);
  }
  const float* panel = product.panel;
  Fetcher fetcher = product.fetcher;
  for (Index k = 0; k < product.depth;
       ++k, panel += product.panel_stride, fetcher.next += fetcher.pace) {
    prefetch(fetcher.next);
    decltype(Math::column(panel)) column[N];
    FISHERCORE_UNROLL
    for (int v = 0; v < N; ++v) column[v] = Math::column(panel + v * kLanes);
    FISHERCORE_UNROLL
    for (int r = 0; r < R; ++r) {
      const auto value = Math::repeat(x[r] + k);
      FISHERCORE_UNROLL
      for (int v = 0; v < N; ++v) sums[r][v] = Math::multiply_add(value, column[v], sums[r][v]);
    }
  }
  product.fetcher = fetcher;
  const Rows out = product.out;
  const ConstRows initial = product.initial;
  FISHERCORE_UNROLL
  for (int r = 0; r < R; ++r) {
    FISHERCORE_UNROLL
    for (int v = 0; v < N; ++v) {
      const Vec before = load(row(initial, first + r) + v * kLanes);
      store(row(out, first + r) + v * kLanes, Math::add(before, sums[r][v]));
    }
  }
}

/// Where each row of a tile is not zero.
struct NonZeros {
  const std::int32_t* indices;
  std::int32_t starts[kMaxTile + 1];
};

/// Two sums would wait for each other, so where panels are that narrow, a sparse row takes several.
constexpr int kSparseVectors = kManyRegisters ? kPanelVectors : 4 * kPanelVectors;

template <class Math, int N = kSparseVectors>
void sparse_rows(const PanelProduct& product, Index width, const NonZeros& non_zeros) {
  if constexpr (N > 1) {
    if (width < N * kLanes) return sparse_rows<Math, N - 1>(product, width, non_zeros);
  }
  const Index share = product.fetcher.pace * product.depth * ((N - 1) / kPanelVectors + 1) / 6;
  for (Index i = 0; i < product.rows.count; ++i) {
    for (Index fetched = 0; fetched < share; fetched += 64)
      prefetch(product.fetcher.next + fetched);
    product.fetcher.next += share;
    const float* x = row(product.rows, i);
    Vec sums[N];
    for (int v = 0; v < N; ++v) sums[v] = Vec(0.0f);
    for (Index at = non_zeros.starts[i], end = non_zeros.starts[i + 1]; at < end; ++at) {
      const Index k = non_zeros.indices[at];
      const auto value = Math::repeat(x + k);
      const float* column = product.panel + k * product.panel_stride;
      FISHERCORE_UNROLL
      for (int v = 0; v < N; ++v) {
        const Index offset = v / kPanelVectors * product.next_panel + v % kPanelVectors * kLanes;
        sums[v] = Math::multiply_add(value, Math::column(column + offset), sums[v]);
      }
    }
    const float* before = row(product.initial, i);
    float* out = row(product.out, i);
    for (int v = 0; v < N; ++v) {
      store(out + v * kLanes, Math::add(load(before + v * kLanes), sums[v]));
    }
  }
}

template <class Math, int N = kPanelVectors>
void multiply_panel(const PanelProduct& product, Index width, const NonZeros* non_zeros) {
  if (non_zeros) return sparse_rows<Math>(product, width, *non_zeros);
  if constexpr (N > 1) {
    if (width < N * kLanes) return multiply_panel<Math, N - 1>(product, width, nullptr);
  }
  in_groups<Math::kTileRows, 1>(0, product.rows.count, [&](auto rows, Index first) {
    dense_tile<Math, decltype(rows)::value, N>(product, first);
  });
}

inline auto non_zero_slots(const float* slots) { return as_ints(load(slots)) != Ints(0); }

/// Judges by three rows whether listing the non-zeros would pay.
inline bool mostly_zeros(Rows rows, Index depth, Index columns) {
  if (depth < 128 || columns < 48) return false;
  Index non_zeros = 0;
  for (Index sample = 0; sample < 3; ++sample) {
    const float* x = row(rows, sample * rows.count / 3);
    for (Index k = 0; k + kLanes <= depth; k += kLanes) {
      non_zeros += count_bits(bits_of(non_zero_slots(x + k)));
    }
  }
  return 4 * non_zeros < 3 * depth;
}

/// out = rows * panels + bias. `indices` is scratch for rows.count * kDepthBlock + kOverrun.
void multiply(Rows rows, const Panels& panels, Rows out, std::int32_t* indices, Upcoming upcoming) {
  const auto run = panels.arithmetic == Arithmetic::float32 ? multiply_panel<FloatArithmetic>
                   : can_fuse_pairs()                       ? multiply_panel<FusedPairArithmetic>
                                                            : multiply_panel<PairArithmetic>;
  const Index tiles = (rows.count + 5) / 6 * ((panels.columns - 1) / (kPanelVectors * kLanes) + 1);
  Fetcher fetcher{upcoming.data ? upcoming.data : reinterpret_cast<const char*>(panels.data),
                  smaller(upcoming.bytes / larger(tiles * panels.depth, 1), 64)};
  for (Index start = 0; start < panels.depth; start += kDepthBlock) {
    const Index depth = smaller(kDepthBlock, panels.depth - start);
    const Rows block{rows.data + start, rows.count, depth, rows.stride};
    const bool sparse = mostly_zeros(block, depth, panels.columns);
    NonZeros non_zeros;
    non_zeros.indices = indices;
    non_zeros.starts[0] = 0;
    for (Index i = 0; sparse && i < rows.count; ++i) {
      const Index at = non_zeros.starts[i];
      const auto non_zero = [x = row(block, i)](Index k) { return non_zero_slots(x + k); };
      Index end = at + list_where((depth + kPad - 1) / kPad * kPad, 0, indices + at, non_zero);
      while (end > at && indices[end - 1] >= depth) --end;
      non_zeros.starts[i + 1] = static_cast<std::int32_t>(end);
    }
    for (Index first = 0, width = 0; first < panels.columns; first += width) {
      const Index one_panel = panel_width(panels.columns - first);
      width = sparse ? smaller(one_panel * (kSparseVectors / kPanelVectors), panels.columns - first)
                     : one_panel;
      const Rows sums{out.data + first, rows.count, width, out.stride};
      const ConstRows initial = start == 0 ? ConstRows{panels.bias + first, rows.count, width, 0}
                                           : ConstRows{sums.data, rows.count, width, sums.stride};
      const Index stride = panels.stride ? panels.stride : one_panel;
      const Index per_column = panels.stride ? 1 : panels.depth;
      const float* panel = panels.data + first * per_column + start * stride;
      run({block, depth, panel, stride, one_panel * per_column, initial, sums, fetcher}, width,
          sparse ? &non_zeros : nullptr);
    }
  }
}

}  // namespace
}  // namespace fishercore::kernels
