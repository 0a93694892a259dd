// The kernels around the int16 product of mixture/screen.hpp: from rows to candidates.
#pragma once

#include "kernels/simd/vec.hpp"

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
    return j + pairs.width < rows.width ? stretched(x, j + pairs.width) : Vec(0.0f);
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
        firsts = xsimd::fma(first, first, firsts);
        seconds = xsimd::fma(second, second, seconds);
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
void bound_scores(Rows scores, const Steps& steps, const Selection& selection, float* scratch,
                  float* cutoffs) {
  const Index k = selection.top_k;
  const Index groups = k < 2 ? kLanes : smaller(scores.width, (2 * k + kPad - 1) / kPad * kPad);
  const float *column_steps = steps.columns, *biases = steps.biases;
  const float window = k == 1 ? 0.0f : selection.window;
  reduce_each(scores.count, kMax, cutoffs, [&](Index i) {
    float* score = row(scores, i);
    const Vec row_step(steps.rows[i]);
    Vec best(-kInfinity);
    for (Index group = 0; group < groups; group += kLanes) {
      Vec maxima(-kInfinity);
      for (Index j = group; j < scores.width; j += groups) {
        const Vec product = xsimd::to_float(as_ints(load(score + j))) * row_step;
        const Vec bound = xsimd::fma(product, load(column_steps + j), load(biases + j));
        store(score + j, bound);
        maxima = xsimd::max(maxima, bound);
      }
      store(scratch + i * groups + group, maxima);
      best = xsimd::max(best, maxima);
    }
    return best - window;
  });
  if (k < 2) return;
  reduce_each(scores.count, kMin, cutoffs, [&](Index i) {
    return xsimd::max(kth_largest(scratch + i * groups, groups, k), Vec(cutoffs[i]));
  });
}

/// Lists the components that reach each row's threshold. Those scored -infinity never do.
void list_candidates(Rows scores, Index first_row, const float* thresholds,
                     std::int32_t* candidates, std::int32_t* starts) {
  Index count = starts[0] = 0;
  for (Index i = 0; i < scores.count; ++i) {
    const Vec threshold = xsimd::max(Vec(thresholds[i]), Vec(kLowest));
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
