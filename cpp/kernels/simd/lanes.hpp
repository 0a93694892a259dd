// Work across the lanes of vectors: reductions and transposition.
#pragma once

#include "kernels/simd/vec.hpp"

namespace fishercore::kernels {
namespace {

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

}  // namespace
}  // namespace fishercore::kernels
