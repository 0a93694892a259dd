#include "pooling/codes.hpp"

namespace fishercore {

struct Projection::Packed {
  Coder reader;
  PackedMatrix matrix;
  PaddedMatrix origin;
};

Projection::Projection(Matrix matrix, Matrix origin) {
  check_values(matrix, "the projection");
  check_length(origin, "the origin", matrix.columns, "column");
  check_values(origin, "the origin");
  const ConstRows rows{matrix.data, matrix.rows, matrix.columns, matrix.columns};
  packed_ = std::make_shared<const Packed>(Packed{Coder(matrix.columns, matrix.rows),
                                                  PackedMatrix(rows, matrix.columns),
                                                  PaddedMatrix(origin)});
}

Index Projection::size() const { return packed_->reader.blocks; }

void Projection::apply(const Descriptors& set, float* out, const Execution& execution) const {
  const PackedMatrix& matrix = packed_->matrix;
  for_each_segment(set, packed_->reader, execution, [&](Segment& segment) {
    const Scratch<Buffer<float>> buffer;
    for (Index first = 0; first < segment.rows.count; first += matrix.tile_rows()) {
      const Rows tile = slice(segment.rows, first, matrix.tile_rows());
      const Rows products = rows_in(*buffer, tile.count, size());
      kernels::active().center_rows(tile, packed_->origin[0]);
      matrix.multiply(tile, products);
      copy_out(products, size(), out + (segment.first + first) * size());
    }
  });
}

}  // namespace fishercore
