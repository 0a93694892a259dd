#include "pipeline/projection.hpp"

#include "pipeline/codes.hpp"

namespace fishercore {

Subspace::Subspace(Matrix axes, Matrix origin) {
  check_values(axes, "the axes");
  check_length(origin, "the origin", axes.columns, "column");
  check_values(origin, "the origin");
  const ConstRows rows{axes.data, axes.rows, axes.columns, axes.columns};
  packed = std::make_shared<const PackedSubspace>(PackedSubspace{
      axes.columns, axes.rows, PackedMatrix(rows, axes.columns), PaddedMatrix(origin)});
}

Index Projection::size() const { return subspace_.packed->count; }

void Projection::apply(const Descriptors& set, float* out, const Execution& execution) const {
  const PackedSubspace& subspace = *subspace_.packed;
  const Index tile_rows = subspace.axes.tile_rows();
  for_each_segment(set, Coding(subspace.width, size()), execution, [&](Segment& segment) {
    const Scratch<Buffer<float>> buffer;
    for (Index first = 0; first < segment.rows.count; first += tile_rows) {
      const Rows tile = slice(segment.rows, first, tile_rows);
      const Rows products = rows_in(*buffer, tile.count, size());
      subspace.project(tile, products);
      copy_out(products, size(), out + (segment.first + first) * size());
    }
  });
}

}  // namespace fishercore
