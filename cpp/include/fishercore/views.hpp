// Views of the caller's memory. They own nothing, and the library never writes through them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fishercore {

using Index = std::ptrdiff_t;

/// A dense row-major matrix. Rows are components, centres or atoms.
struct Matrix {
  const float* data;
  Index rows;
  Index columns;
};

enum class Element { float32, float64, float16, uint8 };

/// One set: `count` descriptors, each of `width` adjacent elements.
struct Descriptors {
  const void* data = nullptr;
  Index count = 0;
  Index width = 0;
  Index row_bytes = 0;  ///< From the start of one row to the start of the next.
  Element element = Element::float32;
  const double* weights = nullptr;     ///< Optional: a non-negative weight for each descriptor.
  const std::int64_t* pick = nullptr;  ///< Optional: descriptor i is row pick[i] of `data`.
  Index number = 0;                    ///< What error messages call this set.
};

/// The rows of a float matrix as a set.
inline Descriptors descriptors(Matrix matrix) {
  return {matrix.data, matrix.rows, matrix.columns, matrix.columns * Index{sizeof(float)}};
}

}  // namespace fishercore
