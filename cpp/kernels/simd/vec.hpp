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

template <std::uint32_t kDistance>
struct Butterfly {
  static constexpr std::uint32_t get(std::size_t lane, std::size_t) { return lane ^ kDistance; }
};

/// Swaps each lane with the one kDistance away.
template <std::uint32_t kDistance>
Vec swap_lanes(Vec values) {
  return xsimd::swizzle(
      values, xsimd::make_batch_constant<std::uint32_t, Butterfly<kDistance>, Vec::arch_type>());
}

template <std::uint32_t kDistance>
XSIMD_INLINE Mask upper_lanes() {
  return xsimd::batch_bool_cast<float>((xsimd::to_int(lane_numbers()) & Ints(kDistance)) !=
                                       Ints(0));
}

/// Exchanges the upper lanes of `low` with the lower lanes of `high`.
template <std::uint32_t kDistance>
XSIMD_INLINE void exchange(Vec& low, Vec& high) {
  const Vec moved = swap_lanes<kDistance>(low);
  low = xsimd::select(upper_lanes<kDistance>(), swap_lanes<kDistance>(high), low);
  high = xsimd::select(upper_lanes<kDistance>(), high, moved);
}

constexpr auto kSum = [](Vec a, Vec b) { return a + b; };
constexpr auto kMax = [](Vec a, Vec b) { return xsimd::max(a, b); };
constexpr auto kMin = [](Vec a, Vec b) { return xsimd::min(a, b); };

/// Combines the lanes of a vector, in fewer shuffles than xsimd's own reductions.
template <std::uint32_t kDistance = kLanes / 2, class Combine>
float reduce(Vec values, Combine combine) {
  values = combine(values, swap_lanes<kDistance>(values));
  if constexpr (kDistance > 1) {
    return reduce<kDistance / 2>(values, combine);
  } else {
    return values.first();
  }
}

/// Lane i * kLanes / N of the result combines the lanes of vectors[i]. For N = kLanes that is a
/// third of the work of `reduce`.
template <std::uint32_t N = kLanes, std::uint32_t kDistance = kLanes / 2, class Combine>
XSIMD_INLINE Vec reduce_together(const Vec* vectors, Combine combine) {
  constexpr std::uint32_t kLeft = (N + 1) / 2;
  Vec merged[kLeft];
  FISHERCORE_UNROLL
  for (std::uint32_t i = 0; i < kLeft; ++i) {
    Vec low = vectors[i], high = vectors[i + N / 2];
    if constexpr (N == 1) {
      merged[i] = combine(low, swap_lanes<kDistance>(low));
    } else if constexpr (kLanes == 16) {  // A swap and its selection are one instruction here.
      exchange<kDistance>(low, high);
      merged[i] = combine(low, high);
    } else {
      const Mask upper = upper_lanes<kDistance>();
      merged[i] = combine(xsimd::select(upper, high, low),
                          swap_lanes<kDistance>(xsimd::select(upper, low, high)));
    }
  }
  if constexpr (kDistance > 1) {
    return reduce_together<kLeft, kDistance / 2>(merged, combine);
  } else {
    return merged[0];
  }
}

/// Turns a square of vectors about its diagonal.
template <std::uint32_t kDistance = kLanes / 2>
XSIMD_INLINE void transpose(Vec* square) {
  FISHERCORE_UNROLL
  for (std::uint32_t i = 0; i < kLanes; ++i) {
    if (!(i & kDistance)) exchange<kDistance>(square[i], square[i + kDistance]);
  }
  if constexpr (kDistance > 1) transpose<kDistance / 2>(square);
}

/// out[j] gets element j of each of kLanes rows.
XSIMD_INLINE void load_transposed(const float* from, Index stride, Vec* out) {
  Vec square[kLanes];
  FISHERCORE_UNROLL
  for (Index i = 0; i < kLanes; ++i) square[i] = load(from + i * stride);
  transpose(square);
  FISHERCORE_UNROLL
  for (Index i = 0; i < kLanes; ++i) out[i] = square[i];
}

/// out[i] = reduce(vector(i), combine) for each i under `count`.
template <class Combine, class Vector>
XSIMD_INLINE void reduce_each(Index count, Combine combine, float* out, const Vector& vector) {
  for (Index first = 0; first < count; first += kLanes) {
    const Index present = smaller(kLanes, count - first);
    Vec vectors[kLanes];
    if (present <= 2) {
      for (Index i = 0; i < present; ++i) out[first + i] = reduce(vector(first + i), combine);
      return;
    }
    for (Index i = 0; i < kLanes; ++i) vectors[i] = i < present ? vector(first + i) : Vec(0.0f);
    const Vec reduced = reduce_together(vectors, combine);
    if (present == kLanes) {
      store(out + first, reduced);
    } else {
      store_first(out + first, reduced, present);
    }
  }
}

/// The squares of term(0), term(kLanes), ... over a padded width, summed lane by lane.
template <class Term>
Vec sum_squares(Index width, const Term& term) {
  // Two chains hide the latency of the multiply-add.
  Vec even(0.0f), odd(0.0f);
  Index i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
    const Vec a = term(i), b = term(i + kLanes);
    even = xsimd::fma(a, a, even);
    odd = xsimd::fma(b, b, odd);
  }
  if (i < width) {
    const Vec a = term(i);
    even = xsimd::fma(a, a, even);
  }
  return even + odd;
}

template <class Term>
float sum_of_squares(Index width, const Term& term) {
  return reduce(sum_squares(width, term), kSum);
}

#ifdef _MSC_VER
inline int lowest_bit(std::uint64_t bits) {
  unsigned long position;
  _BitScanForward64(&position, bits);
  return static_cast<int>(position);
}
inline int count_bits(std::uint64_t bits) {
  int count = 0;
  for (; bits; bits &= bits - 1) ++count;
  return count;
}
#else
inline int lowest_bit(std::uint64_t bits) { return __builtin_ctzll(bits); }
inline int count_bits(std::uint64_t bits) { return __builtin_popcountll(bits); }
#endif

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

/// The lanes of a mask as the low bits of an integer.
template <class AnyMask>
std::uint64_t bits_of(AnyMask mask) {
  auto bits = static_cast<std::uint32_t>(mask.mask());
#if defined(__GNUC__) && defined(__AVX512F__)
  // GCC 12 may spill 16 bits of a mask register and reload 64. Leaving that register stops it.
  asm("" : "+r"(bits));
#endif
  return bits;
}

/// Lists `base` plus each position under `width` at which test(position) has a true lane, in
/// order, and returns how many. It may write kOverrun more.
template <class Test>
Index list_where(Index width, std::int32_t base, std::int32_t* out, const Test& test) {
  Index count = 0;
#if XSIMD_WITH_AVX512F
  Ints positions = xsimd::to_int(lane_numbers()) + Ints(base);
  for (Index start = 0; start < width; start += kLanes, positions += Ints(kLanes)) {
    const auto chosen = test(start);
    xsimd::compress(positions, xsimd::batch_bool_cast<std::int32_t>(chosen))
        .store_unaligned(out + count);
    count += count_bits(bits_of(chosen));
  }
#else
  for (Index start = 0; start < width; start += 64) {
    std::uint64_t bits = 0;
    if (start + 64 <= width) {
      for (Index i = 0; i < 64; i += kLanes) bits |= bits_of(test(start + i)) << i;
    } else {
      for (Index i = 0; start + i < width; i += kLanes) bits |= bits_of(test(start + i)) << i;
    }
    std::int32_t* next = out + count;
    count += count_bits(bits);
    // Four at a time whether or not they exist: a branch for each bit would be mispredicted.
    do {
      for (int i = 0; i < 4; ++i, bits &= bits - 1) {
        *next++ = base + static_cast<std::int32_t>(start) + lowest_bit(bits | 1ULL << 63);
      }
    } while (bits);
  }
#endif
  return count;
}

}  // namespace
}  // namespace fishercore::kernels
