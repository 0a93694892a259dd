// The vector type of this instruction set, and the loop shapes that the kernels share.
#pragma once

#include <cstring>
#include <xsimd/xsimd.hpp>

#include "kernels/table.hpp"

static_assert(XSIMD_VERSION_MAJOR >= 14, "fishercore needs xsimd 14 or later");

// Unrolls a loop early enough for the arrays that it indexes to stay in registers.
#ifdef __GNUC__
#define FISHERCORE_UNROLL _Pragma("GCC unroll 16")
#else
#define FISHERCORE_UNROLL
#endif

// Inlines all that a function calls, which xsimd's NEON wrappers need in the hottest loops.
#ifdef __GNUC__
#define FISHERCORE_FLATTEN [[gnu::flatten]]
#else
#define FISHERCORE_FLATTEN
#endif

namespace fishercore::kernels {
namespace {

using Vec = xsimd::batch<float, FISHERCORE_ARCH>;
using Ints = xsimd::batch<std::int32_t, FISHERCORE_ARCH>;
using Mask = Vec::batch_bool_type;

constexpr Index kLanes = Vec::size;
constexpr bool kManyRegisters = kLanes == 16 || XSIMD_WITH_NEON64;  // 32 and not 16.
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

inline Vec load(const float* from) { return Vec::load_unaligned(from); }
inline void store(float* to, Vec value) { value.store_unaligned(to); }
inline void store_first(float* to, Vec value, Index count) {
#if XSIMD_WITH_AVX512F
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1u << count) - 1), value);
#else
  float lanes[kLanes];
  store(lanes, value);
  for (Index i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}
/// Not xsimd::bitwise_cast, which on NEON goes through a table of functions that GCC leaves as
/// calls.
template <class To, class From>
To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}
inline Ints as_ints(Vec bits) { return same_bits<Ints::register_type>(bits.data); }
inline Vec as_floats(Ints bits) { return same_bits<Vec::register_type>(bits.data); }

inline Index smaller(Index a, Index b) { return a < b ? a : b; }
inline Index larger(Index a, Index b) { return a < b ? b : a; }

inline Vec lane_numbers() {
  static constexpr float kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers);
}

template <class T>
T* row(const RowsOf<T>& rows, Index i) {
  return rows.data + i * rows.stride;
}

template <int N>
struct Count {
  static constexpr int value = N;
};

/// Covers [start, end) with calls body(Count<n>, position) that each take n units: first with
/// n = N, then with halves of it for what is left.
template <int N, Index kUnit, class Body>
void in_groups(Index start, Index end, const Body& body) {
  for (; start + N * kUnit <= end; start += N * kUnit) body(Count<N>{}, start);
  if constexpr (N > 1) in_groups<N / 2, kUnit>(start, end, body);
}

/// The low bits that hold any position under a padded width. A number with its position there is a
/// key: one maximum finds both, at the price of those digits.
inline std::int32_t position_bits(Index width) {
  std::int32_t bits = kPad - 1;
  while (bits < width - 1) bits = 2 * bits + 1;
  return bits;
}

inline void prefetch([[maybe_unused]] const char* address) {
#ifdef __GNUC__
  __builtin_prefetch(address, 0, /*the second level=*/2);
#endif
}

}  // namespace
}  // namespace fishercore::kernels
