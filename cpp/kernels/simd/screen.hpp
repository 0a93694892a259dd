// The kernels around the int16 product of mixture/screen.hpp: from rows to candidates.
#pragma once

#include "kernels/simd/lanes.hpp"
#include "kernels/simd/masks.hpp"

namespace fishercore::kernels {
namespace {

/// kPlain: the origin is zero and the stretch even, so the lengths are already known.
template <bool kSquares, bool kPlain>
void round_rows_as(Rows rows, Rounding rounding, Rows pairs, float* squared_lengths, float* steps) {
  const auto stretched = [&](const float* x, Index j) {
    if constexpr (kPlain) return load(x + j);
    return (load(x + j) - load(rounding.origin + j)) * load(rounding.stretch + j);
  };
  const auto partner = [&](const float* x, Index j, [[maybe_unused]] Vec own) {
    if constexpr (kSquares) return own * kSquareWeight * own;
    return stretched(x, j + rounding.slots);
  };
  const float stretch = kPlain ? rounding.stretch[0] : 1.0f;
  if constexpr (kPlain) {
    for (Index i = 0; i < rows.count; ++i)
      squared_lengths[i] = rounding.squared_lengths[i] * stretch * stretch;
  } else {
    reduce_each(rows.count, kSum, squared_lengths, [&](Index i) {
      Vec firsts(0.0f), seconds(0.0f);
      for (Index j = 0; j < pairs.width; j += kLanes) {
        const Vec first = stretched(row(rows, i), j), second = partner(row(rows, i), j, first);
        const Mask used = lane_numbers() < Vec(float(rounding.slots - j));
        firsts = xsimd::select(used, xsimd::fma(first, first, firsts), firsts);
        seconds = xsimd::select(used, xsimd::fma(second, second, seconds), seconds);
      }
      return firsts + seconds;
    });
  }
  float scales[kMaxTile];
  for (Index i = 0; i < rows.count; i += kLanes) {
    const Mask present = lane_numbers() < Vec(float(rows.count - i));
    const Vec squared =
        xsimd::max(xsimd::select(present, load(squared_lengths + i), Vec(0.0f)), Vec(1e-12f));
    const Vec step = xsimd::sqrt(squared) * (1 / kPairLength);
    store(steps + i, xsimd::select(squared <= Vec(rounding.longest_squared), step, Vec(0.0f)));
    store(scales + i, stretch / step);
  }
  // 1.5 * 2^23. Adding it rounds a small float to an integer and leaves it in the low bits.
  const Vec to_low_bits(12582912.0f);
  for (Index i = 0; i < rows.count; ++i) {
    const float* x = row(rows, i);
    float* out = row(pairs, i);
    const Vec scale(scales[i]);
    for (Index j = 0; j < pairs.width; j += kLanes) {
      const Vec first = stretched(x, j), second = partner(x, j, first);
      const Ints low = as_ints(xsimd::fma(first, scale, to_low_bits));
      const Ints high = as_ints(xsimd::fma(second, scale, to_low_bits));
      store(out + j, as_floats((low & Ints(0xffff)) | (high << 16)));
    }
    for (Index j = 0; steps[i] == 0 && j < pairs.width; j += kLanes) store(out + j, Vec(0.0f));
  }
}

/// Scales each row to kPairLength and rounds it to pairs. Gives its squared length before that,
/// and what a unit stands for: zero for a row that is too long.
void round_rows(Rows rows, const Rounding& rounding, Rows pairs, float* squared_lengths,
                float* steps) {
  const auto run = rounding.with_squares      ? round_rows_as<true, false>
                   : rounding.squared_lengths ? round_rows_as<false, true>
                                              : round_rows_as<false, false>;
  run(rows, rounding, pairs, squared_lengths, steps);
}

/// What the products of pairs from column j on stand for.
XSIMD_INLINE Vec unscaled(const float* products, Index j, Vec row_step, const Steps& steps) {
  const Vec product = xsimd::to_float(as_ints(load(products + j))) * row_step;
  return xsimd::fma(product, load(steps.columns + j), load(steps.biases + j));
}

void unscale_products(Rows products, const Steps& given) {
  const Steps steps = given;  // A copy, which the stores cannot change.
  for (Index i = 0; i < products.count; ++i) {
    float* own = row(products, i);
    const Vec row_step(steps.rows[i]);
    for (Index j = 0; j < products.width; j += kLanes)
      store(own + j, unscaled(own, j, row_step, steps));
  }
}

/// The k-th largest of a padded list is the least lane of this.
inline Vec kth_largest(const float* values, Index count, Index k) {
  Vec least(kInfinity);
  for (Index i = 0; i < count; i += kLanes) {
    const Vec own = load(values + i);
    Vec above[2] = {Vec(0.0f), Vec(0.0f)};
    for (Index j = 0; j < count; j += kPad) {
      for (Index n = 0; n < kPad; ++n) {
        above[n % 2] = xsimd::incr_if(above[n % 2], Vec(values[j + n]) > own);
      }
    }
    least = xsimd::min(least, xsimd::select(above[0] + above[1] < Vec(float(k)), own, least));
  }
  return least;
}

/// Turns products of pairs into scores, in place, and gives for each row a score under which
/// nothing is selected. The k-th largest among the maxima of groups of columns stands in for the
/// k-th largest score: it is cheap, and never above it.
FISHERCORE_FLATTEN void bound_scores(Rows scores, const Steps& given, const Selection& selection,
                                     float* scratch, float* cutoffs) {
  const Index k = selection.top_k;
  const Index groups = k == 0 ? kLanes : smaller(scores.width, (2 * k + kPad - 1) / kPad * kPad);
  const Steps steps = given;
  const float window = selection.window;
  in_groups<4, 1>(0, scores.count, [&](auto rows, Index i) {
    constexpr int R = decltype(rows)::value;
    for (Index group = 0; group < groups; group += kLanes) {
      Vec maxima[R], row_steps[R];
      for (int r = 0; r < R; ++r)
        maxima[r] = Vec(-kInfinity), row_steps[r] = Vec(steps.rows[i + r]);
      for (Index j = group; j < scores.width; j += groups) {
        Vec bounds[R];
        for (int r = 0; r < R; ++r)
          bounds[r] = unscaled(row(scores, i + r), j, row_steps[r], steps);
        FISHERCORE_UNROLL
        for (int r = 0; r < R; ++r) {
          store(row(scores, i + r) + j, bounds[r]);
          maxima[r] = xsimd::max(maxima[r], bounds[r]);
        }
      }
      for (int r = 0; r < R; ++r) store(scratch + (i + r) * groups + group, maxima[r]);
    }
  });
  reduce_each(scores.count, kMax, cutoffs, [&](Index i) {
    Vec best(-kInfinity);
    for (Index group = 0; group < groups; group += kLanes)
      best = xsimd::max(best, load(scratch + i * groups + group));
    return best - window;
  });
  if (k == 0) return;
  reduce_each(scores.count, kMin, cutoffs, [&](Index i) {
    return xsimd::max(kth_largest(scratch + i * groups, groups, k), Vec(cutoffs[i]));
  });
}

/// A bound may lie above its score by its row's step times its column's spread.
FISHERCORE_FLATTEN void find_leaders(Rows products, const Steps& given, const float* spreads,
                                     const Leaders& out) {
  const Steps steps = given;
  const std::int32_t low = position_bits(products.width);
  const Ints high(~low);
  Vec first_lanes[kMaxTile], second_lanes[kMaxTile];
  in_groups<kManyRegisters ? 4 : 2, 1>(0, products.count, [&](auto rows, Index i) {
    constexpr int R = decltype(rows)::value;
    Vec first[R], second[R];
    for (int r = 0; r < R; ++r) first[r] = second[r] = Vec(kLowest);
    Ints positions = xsimd::to_int(lane_numbers());
    for (Index j = 0; j < products.width; j += kLanes, positions += Ints(kLanes)) {
      FISHERCORE_UNROLL
      for (int r = 0; r < R; ++r) {
        const Vec score = unscaled(row(products, i + r), j, Vec(steps.rows[i + r]), steps);
        const Vec key = as_floats((as_ints(score) & high) | positions);
        second[r] = xsimd::max(second[r], xsimd::min(first[r], key));
        first[r] = xsimd::max(first[r], key);
      }
    }
    for (int r = 0; r < R; ++r) first_lanes[i + r] = first[r], second_lanes[i + r] = second[r];
  });
  float bests[kMaxTile];
  reduce_each(products.count, kMax, bests, [&](Index i) { return first_lanes[i]; });
  reduce_each(products.count, kMax, out.rivals, [&](Index i) {
    return xsimd::select(first_lanes[i] == Vec(bests[i]), second_lanes[i], first_lanes[i]);
  });
  // Covers the digits that two keys lose, and the rounding of the biases.
  const float blur = static_cast<float>(low + 1) * 0x1p-21f;
  for (Index i = 0; i < products.count; ++i) {
    const std::int32_t leader = out.components[i] = same_bits<std::int32_t>(bests[i]) & low;
    const float size = same_bits<float>(same_bits<std::int32_t>(bests[i]) & 0x7fffffff);
    out.floors[i] =
        steps.rows[i] > 0 ? bests[i] - (steps.rows[i] * spreads[leader] + blur * size) : kLowest;
  }
}

/// Lists the components that reach each row's threshold. Those scored kNever do not.
void list_candidates(Rows scores, Index first_row, const float* thresholds,
                     std::int32_t* candidates, std::int32_t* starts) {
  Index count = starts[0] = 0;
  for (Index i = 0; i < scores.count; ++i) {
    const Vec threshold = xsimd::max(Vec(thresholds[i]), Vec(kNever / 2));
    const float* score = row(scores, i);
    count += list_where(scores.width, static_cast<std::int32_t>((first_row + i) << kRowShift),
                        candidates + count, [&](Index j) { return load(score + j) >= threshold; });
    starts[i + 1] = static_cast<std::int32_t>(count);
  }
}

/// Adds to each total the shares of the components that were screened out. Each is under a
/// millionth, so their bounds and Schraudolph's exponential, good to 3%, are exact enough.
void add_tails(Rows scores, const float* thresholds, const float* bests, float* totals) {
  float tails[kMaxTile];
  reduce_each(scores.count, kSum, tails, [&](Index i) {
    const float* score = row(scores, i);
    const Vec threshold(thresholds[i]), best(bests[i]);
    Vec tail(0.0f);
    for (Index j = 0; j < scores.width; j += kLanes) {
      const Vec own = load(score + j);
      const Vec gap =
          xsimd::max(xsimd::select(own < threshold, own - best, Vec(kLowest)), Vec(-80));
      // The bits of e^gap: 2^23 / ln 2 times the gap, plus 127 * 2^23 less 486,411 for the least
      // mean error. The gap stops at -80, where the result is still a normal number.
      const Vec bits = xsimd::fma(gap, Vec(12102203.0f), Vec(1064866805.0f));
      tail += as_floats(xsimd::to_int(bits));
    }
    return tail;
  });
  for (Index i = 0; i < scores.count; ++i) totals[i] += tails[i];
}

}  // namespace
}  // namespace fishercore::kernels
