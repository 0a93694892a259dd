// From a tile of screening scores to exact posteriors. mixture/assignment.cpp tells the whole.
#pragma once

#include "kernels/simd/vec.hpp"

namespace fishercore::kernels {
namespace {

/// The k-th largest of a padded list.
inline float kth_largest(const float* values, Index count, Index k) {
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
  return -xsimd::reduce_max(-least);
}

/// For each row, a score under which nothing is selected. The k-th largest among the maxima of
/// groups of columns stands in for the k-th largest score: it is cheap, and never above it.
void least_scores(Rows scores, const Selection& selection, float* scratch, float* out) {
  const Index k = selection.top_k;
  const Index groups = k < 2 ? kLanes : smaller(scores.width, (2 * k + kPad - 1) / kPad * kPad);
  for (Index i = 0; i < scores.count; ++i) {
    const float* score = row(scores, i);
    Vec best(-kInfinity);
    for (Index group = 0; group < groups; group += kLanes) {
      Vec maxima = load(score + group);
      for (Index j = group + groups; j < scores.width; j += groups) {
        maxima = xsimd::max(maxima, load(score + j));
      }
      store(scratch + group, maxima);
      best = xsimd::max(best, maxima);
    }
    out[i] = xsimd::reduce_max(best) - (k == 1 ? 0.0f : selection.window);
    if (k > 1) {
      const float kth = kth_largest(scratch, groups, k);
      out[i] = kth > out[i] ? kth : out[i];
    }
  }
}

/// Lists the components that reach each row's threshold. Those scored -infinity never do.
void list_candidates(Rows scores, const float* thresholds, std::int32_t* candidates,
                     std::int32_t* starts) {
  Index count = starts[0] = 0;
  for (Index i = 0; i < scores.count; ++i) {
    const Vec threshold = xsimd::max(Vec(thresholds[i]), Vec(kLowest));
    const float* score = row(scores, i);
    count += list_where(scores.width, static_cast<std::int32_t>(i << kRowShift), candidates + count,
                        [&](Index j) { return load(score + j) >= threshold; });
    starts[i + 1] = static_cast<std::int32_t>(count);
  }
}

template <bool kScaled>
void rescore_as(Rows rows, Components components, const std::int32_t* candidates, Index count,
                float* exact) {
  for (Index i = 0; i < count; ++i) {
    const Index k = candidates[i] & ((1 << kRowShift) - 1), at = k * components.stride;
    const float* x = row(rows, candidates[i] >> kRowShift);
    const float distance = sum_of_squares(rows.width, [&](Index j) {
      const Vec difference = load(x + j) - load(components.means + at + j);
      if constexpr (kScaled) return difference * load(components.inverse_deviations + at + j);
      return difference;
    });
    exact[i] = components.constants[k] - 0.5f * distance;
  }
}

/// Scores the candidates from differences, which do not cancel.
void rescore(Rows rows, const Components& components, const std::int32_t* candidates, Index count,
             float* exact) {
  const auto run = components.inverse_deviations ? rescore_as<true> : rescore_as<false>;
  run(rows, components, candidates, count, exact);
}

/// e^x for x <= 0, to a part in ten million; zero where it would be subnormal.
inline Vec exp_of_negative(Vec x) {
  constexpr float kRound =
      12582912.0f + 127;  // Adding it leaves a biased exponent in the low bits.
  const Vec shifted = xsimd::fma(x, Vec(1.44269504f), Vec(kRound));
  const Vec twos = shifted - kRound;
  const Vec rest = xsimd::fnma(twos, Vec(-2.12194440e-4f), xsimd::fnma(twos, Vec(0.693359375f), x));
  constexpr float kTaylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
  Vec series(1.0f / 5040);
  for (const float coefficient : kTaylor) series = xsimd::fma(series, rest, Vec(coefficient));
  const Vec power = xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::int32_t>(shifted) << 23);
  return xsimd::select(x > Vec(-87.0f), series * power, Vec(0.0f));
}

/// Which of the scores from `first` on are among the k best of `count`. Earlier ones win ties.
inline Mask among_best(const float* scores, Index count, Index first, Index k) {
  const Vec own = load(scores + first), positions = lane_numbers() + float(first);
  Vec ahead(0.0f), position(0.0f);
  for (Index j = 0; j < count; ++j, position += 1.0f) {
    const Vec other(scores[j]);
    ahead = xsimd::incr_if(ahead, (other > own) | ((other == own) & (position < positions)));
  }
  return ahead < Vec(float(k));
}

/// Gives each kept candidate exp(sharpness * (score - best)) and the others zero. For each row it
/// also gives the best score, the least that could have been kept, and the total of the shares.
void share_out(const float* exact, const std::int32_t* starts, Index rows,
               const Selection& selection, float* shares, float* bests, float* leasts,
               float* totals) {
  const Index k = selection.top_k;
  for (Index i = 0; i < rows; ++i) {
    const float* scores = exact + starts[i];
    const Index count = starts[i + 1] - starts[i];
    const auto present = [&](Index j) { return lane_numbers() < Vec(float(count - j)); };
    Vec maxima(-kInfinity), total(0.0f), minima(kInfinity);
    for (Index j = 0; j < count; j += kLanes) {
      maxima = xsimd::max(maxima, xsimd::select(present(j), load(scores + j), maxima));
    }
    const float best = bests[i] = xsimd::reduce_max(maxima);
    for (Index j = 0; j < count; j += kLanes) {
      Mask kept = present(j);
      if (k > 0 && count > k) kept = kept & among_best(scores, count, j, k);
      const Vec score = xsimd::select(kept, load(scores + j), Vec(best));
      const Vec share =
          xsimd::select(kept, exp_of_negative((score - best) * selection.sharpness), Vec(0.0f));
      store(shares + starts[i] + j, share);
      total += share;
      minima = xsimd::min(minima, score);
    }
    totals[i] = xsimd::reduce_add(total);
    const float kth = k > 0 ? -xsimd::reduce_max(-minima) : kLowest;
    const float edge = best - selection.window;
    leasts[i] = count >= k && kth > edge ? kth : edge;
  }
}

/// Adds to each total the shares of the components that were screened out. Each is under a
/// millionth, so Schraudolph's exponential, good to 3%, is exact enough.
void add_tails(Rows scores, const float* thresholds, const float* bests, float* totals) {
  for (Index i = 0; i < scores.count; ++i) {
    const float* score = row(scores, i);
    const Vec threshold(thresholds[i]), best(bests[i]);
    Vec tail(0.0f);
    for (Index j = 0; j < scores.width; j += kLanes) {
      const Vec own = load(score + j);
      const Vec gap =
          xsimd::max(xsimd::select(own < threshold, own - best, Vec(kLowest)), Vec(-80));
      const Vec bits = xsimd::fma(gap, Vec(12102203.0f), Vec(1064866805.0f));
      tail += xsimd::bitwise_cast<float>(xsimd::to_int(bits));
    }
    totals[i] += xsimd::reduce_add(tail);
  }
}

}  // namespace
}  // namespace fishercore::kernels
