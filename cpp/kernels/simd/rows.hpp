// Kernels that work along rows: reading descriptors, centring them, taking residuals.
#pragma once

#include "kernels/simd/lanes.hpp"

namespace fishercore::kernels {
namespace {

template <class T>
float to_float(T value) {
  return static_cast<float>(value);
}

// Free of branches, so that the compiler vectorises it for every instruction set.
inline float to_float(Half half) {
  const std::uint32_t moved = (half.bits & 0x7fffu) << 13;
  const std::uint32_t exponent = moved & 0x0f800000u;
  const std::uint32_t special = -std::uint32_t{exponent == 0x0f800000u};
  const std::uint32_t subnormal = -std::uint32_t{exponent == 0};
  // A subnormal gets the smallest normal number added to it, which is then subtracted.
  const float raised =
      same_bits<float>(moved + (112u << 23) + (special & 112u << 23) + (subnormal & 1u << 23));
  const float size = raised - same_bits<float>(subnormal & 113u << 23);
  return same_bits<float>(same_bits<std::uint32_t>(size) | (half.bits & 0x8000u) << 16);
}

template <class T>
Vec load_floats(const T* from) {
  float values[kLanes];
  for (Index i = 0; i < kLanes; ++i) values[i] = to_float(from[i]);
  return load(values);
}

inline Vec load_floats(const float* from) { return load(from); }

// xsimd has no conversions that change the width of a lane.
#if XSIMD_WITH_AVX512DQ
inline Vec load_floats(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
inline Vec load_floats(const std::uint8_t* from) {
  return xsimd::to_float(
      Ints(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)))));
}
#elif XSIMD_WITH_AVX2
inline Vec load_floats(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
inline Vec load_floats(const std::uint8_t* from) {
  return xsimd::to_float(
      Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)))));
}
#endif

template <class T>
FISHERCORE_FLATTEN void read_rows_of(const Descriptors set, Index first, Rows out,
                                     float* squared_lengths) {
  constexpr Index kAhead = 4;
  const Index width = set.width, whole = width / kLanes * kLanes;
  const Mask is_new = lane_numbers() >= Vec(float(kLanes + whole - width));
  const auto source = [&](Index i) {
    const Index at = set.pick ? set.pick[first + i] : first + i;
    return static_cast<const char*>(set.data) + at * set.row_bytes;
  };
  reduce_each(out.count, kSum, squared_lengths, [&](Index i) {
    if (set.pick && i + kAhead < out.count) {
      const char* ahead = source(i + kAhead);
      for (Index byte = 0; byte < width * Index{sizeof(T)}; byte += 64) prefetch(ahead + byte);
    }
    const T* from = reinterpret_cast<const T*>(source(i));
    float* to = row(out, i);
    const auto convert = [=](Index j) {
      const Vec value = load_floats(from + j);
      store(to + j, value);
      return value;
    };
    const Vec squares = sum_squares(whole, convert);
    if (width == out.width) return squares;
    for (Index j = whole; j < out.width; j += kLanes) store(to + j, Vec(0.0f));
    if (whole == 0) {
      for (Index j = 0; j < width; ++j) to[j] = to_float(from[j]);
      return load(to) * load(to);
    }
    // The last vector overlaps the one before it.
    const Vec rest = xsimd::select(is_new, convert(width - kLanes), Vec(0.0f));
    return xsimd::fma(rest, rest, squares);
  });
}

/// Converts descriptors from `first` on into padded float rows.
void read_rows(const Descriptors& set, Index first, Rows out, float* squared_lengths) {
  switch (set.element) {
    case Element::float32:
      return read_rows_of<float>(set, first, out, squared_lengths);
    case Element::float64:
      return read_rows_of<double>(set, first, out, squared_lengths);
    case Element::float16:
      return read_rows_of<Half>(set, first, out, squared_lengths);
    case Element::uint8:
      return read_rows_of<std::uint8_t>(set, first, out, squared_lengths);
  }
}

void squared_lengths(Rows rows, float* out) {
  reduce_each(rows.count, kSum, out, [&](Index i) {
    return sum_squares(rows.width, [x = row(rows, i)](Index j) { return load(x + j); });
  });
}

void center_rows(Rows rows, const float* origin) {
  for (Index i = 0; i < rows.count; ++i) {
    float* x = row(rows, i);
    for (Index j = 0; j < rows.width; j += kLanes) store(x + j, load(x + j) - load(origin + j));
  }
}

/// From row i, subtracts value * atoms[index] for the codes from starts[i] to starts[i + 1].
void subtract_rows(Rows rows, const Code* codes, const std::int32_t* starts, ConstRows atoms) {
  in_groups<8, kLanes>(0, rows.width, [&](auto vectors, Index column) {
    constexpr int N = decltype(vectors)::value;
    for (Index i = 0; i < rows.count; ++i) {
      float* x = row(rows, i) + column;
      Vec rest[N];
      for (int v = 0; v < N; ++v) rest[v] = load(x + v * kLanes);
      for (const Code *code = codes + starts[i], *end = codes + starts[i + 1]; code < end; ++code) {
        const float* atom = row(atoms, code->index) + column;
        const Vec value(code->value);
        for (int v = 0; v < N; ++v) rest[v] = xsimd::fnma(value, load(atom + v * kLanes), rest[v]);
      }
      for (int v = 0; v < N; ++v) store(x + v * kLanes, rest[v]);
    }
  });
}

}  // namespace
}  // namespace fishercore::kernels
