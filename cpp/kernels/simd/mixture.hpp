// Exact scores and shares, for screened candidates or for all the components of a small mixture.
#pragma once

#include "kernels/simd/lanes.hpp"

namespace fishercore::kernels {
namespace {

template <bool kScaled>
void rescore_as(Rows rows, Components components, const std::int32_t* candidates, Index count,
                float* exact) {
  reduce_each(count, kSum, exact, [&](Index i) {
    const Index at = (candidates[i] & kComponentBits) * components.stride;
    const float* x = row(rows, candidates[i] >> kRowShift);
    return sum_squares(rows.width, [&](Index j) {
      const Vec difference = load(x + j) - load(components.means + at + j);
      if constexpr (kScaled) return difference * load(components.inverse_deviations + at + j);
      return difference;
    });
  });
  for (Index i = 0; i < count; ++i) {
    exact[i] = components.constants[candidates[i] & kComponentBits] - 0.5f * exact[i];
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
  const Vec power = as_floats(as_ints(shifted) << 23);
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
               const Selection& selection, float* shares, float* bests, float* cutoffs,
               float* totals) {
  const Index k = selection.top_k;
  const auto present = [&](Index i, Index j) {
    return lane_numbers() < Vec(float(starts[i + 1] - starts[i] - j));
  };
  reduce_each(rows, kMax, bests, [&](Index i) {
    Vec maxima(-kInfinity);
    for (Index j = 0; starts[i] + j < starts[i + 1]; j += kLanes) {
      maxima =
          xsimd::max(maxima, xsimd::select(present(i, j), load(exact + starts[i] + j), maxima));
    }
    return maxima;
  });
  Vec least_kept[kMaxTile];
  reduce_each(rows, kSum, totals, [&](Index i) {
    const float* scores = exact + starts[i];
    const Index count = starts[i + 1] - starts[i];
    const Vec best(bests[i]);
    Vec total(0.0f), minima = k > 0 && count >= k ? best : Vec(kLowest);
    for (Index j = 0; j < count; j += kLanes) {
      Mask kept = present(i, j);
      if (k > 0 && count > k) kept = kept & among_best(scores, count, j, k);
      const Vec score = xsimd::select(kept, load(scores + j), best);
      const Vec share =
          xsimd::select(kept, exp_of_negative((score - best) * selection.sharpness), Vec(0.0f));
      store(shares + starts[i] + j, share);
      total += share;
      minima = xsimd::min(minima, score);
    }
    least_kept[i] = xsimd::max(minima, best - selection.window);
    return total;
  });
  reduce_each(rows, kMin, cutoffs, [&](Index i) { return least_kept[i]; });
}

/// Exact scores of the first kLanes rows, one to a lane.
template <bool kScaled>
Vec score_rows(Rows rows, const Components& components, Index k) {
  Vec distances[kLanes];
  FISHERCORE_UNROLL
  for (Index i = 0; i < kLanes; ++i) distances[i] = Vec(0.0f);
  for (Index j = 0; j < rows.width; j += kLanes) {
    const Index at = k * components.stride + j;
    const Vec mean = load(components.means + at);
    const Vec scale = kScaled ? load(components.inverse_deviations + at) : Vec(1.0f);
    const float* x = rows.data + j;
    FISHERCORE_UNROLL
    for (Index i = 0; i < kLanes; ++i, x += rows.stride) {
      const Vec z = kScaled ? (load(x) - mean) * scale : load(x) - mean;
      distances[i] = xsimd::fma(z, z, distances[i]);
    }
  }
  return components.constants[k] - 0.5f * reduce_together(distances, kSum);
}

/// Up to this width, turning rows into columns once costs less than reducing them for each score.
constexpr Index kNarrow = 32;

/// The same from `columns`, whose lanes are the rows.
template <bool kScaled>
Vec score_columns(const Vec* columns, Index width, const Components& components, Index k) {
  Vec distances[4] = {};
  for (Index j = 0, at = k * components.stride; j < width; j += kPad, at += kPad) {
    FISHERCORE_UNROLL
    for (Index i = 0; i < kPad; ++i) {
      Vec z = columns[j + i] - components.means[at + i];
      if constexpr (kScaled) z *= components.inverse_deviations[at + i];
      distances[i % 4] = xsimd::fma(z, z, distances[i % 4]);
    }
  }
  return components.constants[k] -
         0.5f * ((distances[0] + distances[1]) + (distances[2] + distances[3]));
}

/// For at most kFewComponents, with no screen. Row k of `shares` gets component k's share of each
/// descriptor, or zero if that is not above `least_share`. It reads, and ignores, the rows that pad
/// their count.
FISHERCORE_FLATTEN void share_among_few(Rows rows, const Components& components,
                                        const Selection& selection, float least_share, Rows shares,
                                        float* bests, float* totals, Upcoming upcoming) {
  const Index count = shares.count, top_k = selection.top_k;
  const Index share_of_bytes = upcoming.bytes * kLanes / (count * shares.width);
  Index fetched = 0;
  const bool scaled = components.inverse_deviations, narrow = rows.width <= kNarrow;
  for (Index first = 0; first < shares.width; first += kLanes) {
    const Rows own{row(rows, first), kLanes, rows.width, rows.stride};
    Vec columns[kNarrow];
    for (Index j = 0; narrow && j < rows.width; j += kLanes)
      load_transposed(own.data + j, own.stride, columns + j);
    const auto score = [&](Index k) {
      if (!narrow) return (scaled ? score_rows<true> : score_rows<false>)(own, components, k);
      return scaled ? score_columns<true>(columns, rows.width, components, k)
                    : score_columns<false>(columns, rows.width, components, k);
    };
    Vec scores[kFewComponents], raw[kFewComponents], best(-kInfinity), total(0.0f);
    for (Index k = 0; k < count; ++k) {
      for (const Index end = smaller(fetched + share_of_bytes, upcoming.bytes); fetched < end;
           fetched += 64)
        prefetch(upcoming.data + fetched);
      best = xsimd::max(best, scores[k] = score(k));
    }
    for (Index k = 0; k < count; ++k) {
      if (top_k == 1) {
        raw[k] = xsimd::select(scores[k] == best, 1.0f - total, Vec(0.0f));
      } else {
        Vec ahead(0.0f);
        for (Index other = 0; top_k > 0 && other < count; ++other) {
          ahead = xsimd::incr_if(
              ahead, other < k ? scores[other] >= scores[k] : scores[other] > scores[k]);
        }
        const Vec share = exp_of_negative((scores[k] - best) * selection.sharpness);
        raw[k] = xsimd::select(ahead < Vec(float(top_k > 0 ? top_k : count)), share, Vec(0.0f));
      }
      total += raw[k];
    }
    const Vec scale =
        xsimd::select(lane_numbers() < Vec(float(rows.count - first)), 1.0f / total, Vec(0.0f));
    for (Index k = 0; k < count; ++k) {
      const Vec share = raw[k] * scale;
      store(row(shares, k) + first, xsimd::select(share > Vec(least_share), share, Vec(0.0f)));
    }
    store(bests + first, best);
    store(totals + first, total);
  }
}

/// The lower triangle of (B - x)(B - x)', row by row, for the `count` chosen rows B of `centers`.
void local_products(const float* x, ConstRows centers, const std::int32_t* chosen, Index count,
                    float* out) {
  Index a = 0, b = 0;
  reduce_each(count * (count + 1) / 2, kSum, out, [&](Index) {
    const float *first = row(centers, chosen[a]), *second = row(centers, chosen[b]);
    if (++b > a) ++a, b = 0;
    Vec sum(0.0f);
    for (Index j = 0; j < centers.width; j += kLanes) {
      sum = xsimd::fma(load(first + j) - load(x + j), load(second + j) - load(x + j), sum);
    }
    return sum;
  });
}

}  // namespace
}  // namespace fishercore::kernels
