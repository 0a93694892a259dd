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

/// The bits of an IEEE half-precision number.
struct Half {
  std::uint16_t bits;
};

/// One set: `count` descriptors, each of `width` adjacent elements.
struct Descriptors {
  /// Rows that follow each other without a gap.
  Descriptors(const float* data, Index count, Index width)
      : Descriptors(data, count, width, 4 * width, Element::float32) {}
  Descriptors(const double* data, Index count, Index width)
      : Descriptors(data, count, width, 8 * width, Element::float64) {}
  Descriptors(const Half* data, Index count, Index width)
      : Descriptors(data, count, width, 2 * width, Element::float16) {}
  Descriptors(const std::uint8_t* data, Index count, Index width)
      : Descriptors(data, count, width, width, Element::uint8) {}
  Descriptors(const void* data, Index count, Index width, Index row_bytes,
              Element element = Element::float32, const double* weights = nullptr,
              const std::int64_t* pick = nullptr, Index number = 0)
      : data(data),
        count(count),
        width(width),
        row_bytes(row_bytes),
        element(element),
        weights(weights),
        pick(pick),
        number(number) {}

  const void* data;
  Index count;
  Index width;
  Index row_bytes;  ///< From the start of one row to the start of the next.
  Element element;
  const double* weights;     ///< Optional: a non-negative weight for each descriptor.
  const std::int64_t* pick;  ///< Optional: descriptor i is row pick[i] of `data`.
  Index number;              ///< What errors call this set.
  /// For an encoder with cells: each descriptor's x and y, from 0 to 1 across the image.
  const double* places = nullptr;
};

/// The rows of a float matrix as a set.
inline Descriptors descriptors(Matrix matrix) { return {matrix.data, matrix.rows, matrix.columns}; }

}  // namespace fishercore
