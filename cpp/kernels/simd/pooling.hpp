// Sparse accumulation, and the element-wise steps of normalisation.
#pragma once

#include "kernels/simd/lanes.hpp"

namespace fishercore::kernels {
namespace {

enum class Term { plain, centered, standardized };

/// Sums each block's members in registers, one strip of columns at a time.
template <Term kTerm>
FISHERCORE_FLATTEN void accumulate_as(Rows rows, Groups groups, Terms terms,
                                      const std::uint8_t* started, float* blocks) {
  constexpr int kMoments = kTerm == Term::standardized ? 2 : 1;
  constexpr int kStrip = (kManyRegisters || kTerm == Term::plain ? 8 : 4) / kMoments;
  const Vec shift(terms.shift);
  in_groups<kStrip, kLanes>(0, rows.width, [&](auto vectors, Index column) {
    constexpr int N = decltype(vectors)::value;
    // Over a narrow strip, members take turns at several sums, which hides the latency.
    constexpr int kTurns = N * kMoments < 4 ? 4 / (N * kMoments) : 1;
    for (Index block = 0; block < groups.count; ++block) {
      const Member* member = groups.members + groups.starts[block];
      const Member* end = groups.members + groups.starts[block + 1];
      if (member == end) continue;
      Vec turns[kTurns][kMoments][N] = {};
      [[maybe_unused]] Vec means[N], scales[N];
      for (int v = 0; v < N; ++v) {
        [[maybe_unused]] const Index at = block * terms.stride + column + v * kLanes;
        if constexpr (kTerm != Term::plain) means[v] = load(terms.means + at);
        if constexpr (kMoments == 2) scales[v] = load(terms.inverse_deviations + at);
      }
      const auto add_member = [&](Vec(&sums)[kMoments][N]) {
        const float* x = row(rows, member->row) + column;
        const Vec value(member++->value);
        for (int v = 0; v < N; ++v) {
          Vec z = load(x + v * kLanes);
          if constexpr (kTerm != Term::plain) z -= means[v];
          if constexpr (kMoments == 2) {
            z *= scales[v];
            sums[1][v] = xsimd::fma(value, xsimd::fms(z, z, shift), sums[1][v]);
          }
          sums[0][v] = xsimd::fma(value, z, sums[0][v]);
        }
      };
      while (kTurns > 1 && end - member >= kTurns) {
        FISHERCORE_UNROLL
        for (int turn = 0; turn < kTurns; ++turn) add_member(turns[turn]);
      }
      while (member < end) add_member(turns[0]);
      const bool adding = started[block];
      for (int moment = 0; moment < kMoments; ++moment) {
        float* out = blocks + (block * kMoments + moment) * rows.width + column;
        for (int v = 0; v < N; ++v, out += kLanes) {
          Vec sum = turns[0][moment][v];
          for (int turn = 1; turn < kTurns; ++turn) sum += turns[turn][moment][v];
          store(out, adding ? load(out) + sum : sum);
        }
      }
    }
  });
}

/// Adds the members' terms to the blocks that have started, and overwrites the others.
void accumulate(Rows rows, const Groups& groups, const Terms& terms, const std::uint8_t* started,
                float* blocks) {
  const auto run = terms.inverse_deviations ? accumulate_as<Term::standardized>
                   : terms.means            ? accumulate_as<Term::centered>
                                            : accumulate_as<Term::plain>;
  run(rows, groups, terms, started, blocks);
}

void add(const float* values, Index count, float* sums) {
  for (Index i = 0; i < count; i += kLanes) store(sums + i, load(sums + i) + load(values + i));
}

template <class Power>
float map_and_measure(const float* values, Index count, float* out, const Power& power) {
  const Index whole = count / kLanes * kLanes;
  Vec squares = sum_squares(whole, [&](Index i) {
    const Vec result = power(load(values + i));
    store(out + i, result);
    return result;
  });
  if (whole < count) {
    const Vec rest = xsimd::select(lane_numbers() < Vec(float(count - whole)),
                                   power(load(values + whole)), Vec(0.0f));
    store_first(out + whole, rest, count - whole);
    squares = xsimd::fma(rest, rest, squares);
  }
  return reduce(squares, kSum);
}

/// Writes `count` numbers sign(v) |v|^power, from padded values, and returns their squared length.
FISHERCORE_FLATTEN float signed_power(const float* values, Index count, float power, float* out) {
  if (power == 1.0f) return map_and_measure(values, count, out, [](Vec v) { return v; });
  if (power == 0.5f) {
    return map_and_measure(values, count, out,
                           [](Vec v) { return xsimd::copysign(xsimd::sqrt(xsimd::abs(v)), v); });
  }
  return map_and_measure(values, count, out, [power](Vec v) {
    const Vec size = xsimd::exp(xsimd::log(xsimd::abs(v)) * power);
    return xsimd::select(v == Vec(0.0f), v, xsimd::copysign(size, v));
  });
}

void scale(float* values, Index count, float factor) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) store(values + i, load(values + i) * factor);
  for (; i < count; ++i) values[i] *= factor;
}

}  // namespace
}  // namespace fishercore::kernels
