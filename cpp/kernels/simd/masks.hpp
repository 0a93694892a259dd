// From comparisons to counts and lists of positions.
#pragma once

#include "kernels/simd/vec.hpp"

namespace fishercore::kernels {
namespace {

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
