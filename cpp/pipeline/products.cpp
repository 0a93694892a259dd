#include "fishercore/products.hpp"

#include "pipeline/codes.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

/// A block of this many rows and columns, as floats, stays in the second-level cache.
constexpr Index kBlockRows = 192, kBlockColumns = kernels::kDepthBlock;

struct Workspace {
  Buffer<float> block, products, totals, lengths;

  /// The centred block of X that starts at a row and a column.
  Rows read(Descriptors X, const PaddedMatrix& origin, Index first, Index most_rows, Index column,
            Index most_columns) {
    X.data = static_cast<const char*>(X.data) + column * bytes_of(X.element);
    X.width = std::min(most_columns, X.width - column);
    const Rows rows = rows_in(block, std::min(most_rows, X.count - first), X.width);
    kernels::active().read_rows(X, first, rows, resized(lengths, rows.count));
    kernels::active().center_rows(rows, origin[0] + column);
    return rows;
  }
};

}  // namespace

void row_products(const Descriptors& X, const float* origin, Matrix W, float* out,
                  const Execution& execution) {
  if (W.columns != X.width) refuse("the widths of a product differ");
  const PaddedMatrix center(Matrix{origin, 1, X.width});
  std::vector<PackedMatrix> strips(ceil_div(X.width, kBlockColumns));
  parallel_for(static_cast<Index>(strips.size()), execution, [&](Index i) {
    const Index column = i * kBlockColumns, depth = std::min(kBlockColumns, X.width - column);
    strips[i] = PackedMatrix({W.data + column, W.rows, depth, W.columns}, depth);
  });
  parallel_for(ceil_div(X.count, kBlockRows), execution, [&](Index block) {
    const Scratch<Workspace> work;
    const Index first = block * kBlockRows, count = std::min(kBlockRows, X.count - first);
    const Rows totals = rows_in(work->totals, count, W.rows);
    const Rows products = rows_in(work->products, count, W.rows);
    for (std::size_t i = 0; i < strips.size(); ++i) {
      const Rows rows = work->read(X, center, first, count, i * kBlockColumns, kBlockColumns);
      strips[i].multiply(rows, i == 0 ? totals : products);
      for (Index r = 0; i > 0 && r < count; ++r) {
        kernels::active().add(row(products, r), totals.width, row(totals, r));
      }
    }
    copy_out(totals, W.rows, out + first * W.rows);
  });
}

void weighted_row_sums(const Descriptors& X, const float* origin, Matrix G, float* out,
                       const Execution& execution) {
  // Threads share a band of rows by columns: the file is read in order, and no sum is split.
  constexpr Index kBandRows = 2048, kDepth = 256, kColumns = 256;
  if (G.columns != X.count) refuse("the widths of a product differ");
  const PaddedMatrix center(Matrix{origin, 1, X.width});
  PaddedMatrix weights(G);
  std::fill_n(out, G.rows * X.width, 0.0f);
  for (Index band = 0; band < X.count; band += kBandRows) {
    parallel_for(ceil_div(X.width, kColumns), execution, [&](Index strip) {
      const Scratch<Workspace> work;
      const Index column = strip * kColumns, columns = std::min(kColumns, X.width - column);
      const Rows products = rows_in(work->products, G.rows, columns);
      for (Index first = band; first < std::min(band + kBandRows, X.count); first += kDepth) {
        const Rows rows = work->read(X, center, first, kDepth, column, kColumns);
        multiply({weights[0] + first, G.rows, rows.count, weights.rows().stride}, read_only(rows),
                 products);
        for (Index i = 0; i < G.rows; ++i) {
          float* sums = out + i * X.width + column;
          for (Index j = 0; j < columns; ++j) sums[j] += row(products, i)[j];
        }
      }
    });
  }
}

}  // namespace fishercore
