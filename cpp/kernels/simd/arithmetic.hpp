// The two kinds of number that the tile product multiplies. Both fill 32-bit slots, and both are
// kept in arrays of float.
#pragma once

#include "kernels/simd/vec.hpp"

namespace fishercore::kernels {
namespace {

struct FloatArithmetic {
  static constexpr int kTileRows = 6;

  static Vec add(Vec a, Vec b) { return a + b; }
  static Vec column(const float* slots) { return load(slots); }
  static Vec repeat(const float* slot) { return Vec(*slot); }
  static Vec multiply_add(Vec a, Vec b, Vec sum) { return xsimd::fma(a, b, sum); }
};

/// Two int16 in a slot, summed in int32. xsimd has no such operation, so this is the one place
/// that names the instruction sets.
struct PairArithmetic {
  static Vec add(Vec a, Vec b) { return as_floats(as_ints(a) + as_ints(b)); }

#if XSIMD_WITH_NEON64
  static constexpr int kTileRows = 5;  // Pairs take two registers here.

  static int16x4x2_t column(const float* slots) {
    const Ints pairs = as_ints(load(slots));
    return {{vmovn_s32(pairs), vshrn_n_s32(pairs, 16)}};
  }
  static int16x4x2_t repeat(const float* slot) {
    std::int16_t pair[2];
    std::memcpy(pair, slot, sizeof pair);
    return {{vdup_n_s16(pair[0]), vdup_n_s16(pair[1])}};
  }
  static Vec multiply_add(int16x4x2_t a, int16x4x2_t b, Vec sum) {
    return as_floats(vmlal_s16(vmlal_s16(as_ints(sum), a.val[0], b.val[0]), a.val[1], b.val[1]));
  }
#else
  static constexpr int kTileRows = 6;

  static Ints column(const float* slots) { return as_ints(load(slots)); }
  static Ints repeat(const float* slot) { return as_ints(Vec(*slot)); }
  static Vec multiply_add(Ints a, Ints b, Vec sum) {
#if XSIMD_WITH_AVX512BW
    const Ints products = _mm512_madd_epi16(a, b);
#elif XSIMD_WITH_AVX2
    const Ints products = _mm256_madd_epi16(a, b);
#else
    const Ints products = _mm_madd_epi16(a, b);
#endif
#if defined(__GNUC__) && !defined(__clang__)
    // Otherwise GCC keeps each sum twice, once for each of its types, and spills the tile.
    Vec::register_type result = sum;
    if constexpr (kLanes > 4) asm("vpaddd %1, %0, %0" : "+v"(result) : "v"(products.data));
    if constexpr (kLanes == 4) asm("paddd %1, %0" : "+x"(result) : "x"(products.data));
    return result;
#else
    return as_floats(as_ints(sum) + products);
#endif
  }
#endif
};

#if XSIMD_WITH_AVX512BW && defined(__GNUC__)
/// The same integers in one instruction, where the processor has VNNI. It is written in assembly
/// because a compiler that was allowed VNNI could use it anywhere.
struct FusedPairArithmetic : PairArithmetic {
  static Vec multiply_add(Ints a, Ints b, Vec sum) {
    Vec::register_type result = sum;
    asm("vpdpwssd %2, %1, %0" : "+v"(result) : "v"(a.data), "v"(b.data));
    return result;
  }
};
inline bool can_fuse_pairs() { return __builtin_cpu_supports("avx512vnni"); }
#else
using FusedPairArithmetic = PairArithmetic;
inline bool can_fuse_pairs() { return false; }
#endif

}  // namespace
}  // namespace fishercore::kernels
