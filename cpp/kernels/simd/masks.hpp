// From comparisons to counts and lists of positions.
#pragma once

#include "kernels/simd/vec.hpp"

namespace fishercore::kernels {
namespace {

#ifdef _MSC_VER
inline int count_bits(std::uint64_t bits) {
  int count = 0;
  for (; bits; bits &= bits - 1) ++count;
  return count;
}
#else
inline int count_bits(std::uint64_t bits) { return __builtin_popcountll(bits); }
#endif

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

#if !XSIMD_WITH_AVX512F
/// For the bits of each mask, which lanes are true.
constexpr struct TrueLanes {
  alignas(64) std::int32_t lists[1 << kLanes][kLanes] = {};
  std::uint8_t counts[1 << kLanes] = {};
  constexpr TrueLanes() {
    for (int bits = 0; bits < 1 << kLanes; ++bits) {
      for (int lane = 0; lane < kLanes; ++lane) {
        if (bits >> lane & 1) lists[bits][counts[bits]++] = lane;
      }
    }
  }
} kTrueLanes;
#endif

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
  Ints first(base);
  for (Index start = 0; start < width; start += kLanes) {
    const std::uint64_t bits = bits_of(test(start));
    (Ints::load_aligned(kTrueLanes.lists[bits]) + first).store_unaligned(out + count);
    count += kTrueLanes.counts[bits];
    first += Ints(kLanes);
  }
#endif
  return count;
}

}  // namespace
}  // namespace fishercore::kernels
