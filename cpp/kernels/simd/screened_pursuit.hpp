// Matching pursuit on slopes that are known only to within a margin; see kernels/rough_product.hpp.
//
// The rough slopes nominate an atom. One pass over the residual then takes the previous step and
// finds that atom's exact slope, so the check costs little more than the residual alone.
#pragma once

#include "kernels/simd/lanes.hpp"
#include "kernels/simd/masks.hpp"
#include "kernels/simd/pursuit.hpp"

namespace fishercore::kernels {
namespace {

Index count_zeros(const float* values, Index width) {
  Index zeros = 0;
  for (Index j = 0; j < width; j += kLanes)
    zeros += count_bits(bits_of(load(values + j) == Vec(0.0f)));
  return zeros;
}

/// One number for each of R rows, from a vector for each.
template <int R>
class Reduced {
 public:
  template <class Combine>
  Reduced(const Vec* vectors, Combine combine) {
    store(lanes_, reduce_together<R>(vectors, combine));
  }
  float operator[](int r) const { return lanes_[r * kLanes / R]; }

 private:
  float lanes_[kLanes];
};

/// One descriptor on its way through a stage.
struct Walker {
  Vec rivals;  ///< The largest lane bounds the slope of every atom but the next.
  float* residual;
  float* shortfalls;
  float* slopes;
  float margin;
  Step pending;  ///< Taken, but not yet subtracted from the residual.
  Step next;
};

/// Applies the pending steps to the rough slopes, and finds each next atom and its rivals. A size
/// carries its position in the bits of `low`, so one maximum finds both.
template <int R>
void nominate(Walker* walkers, ConstRows gram, std::int32_t low) {
  // Keys are compared as integers, since that of a zero is a subnormal float.
  const auto larger = [](Vec a, Vec b) { return as_floats(xsimd::max(as_ints(a), as_ints(b))); };
  float* slopes[R];
  const float* overlaps[R];
  Vec sizes[R], firsts[R], seconds[R];
  FISHERCORE_UNROLL
  for (int r = 0; r < R; ++r) {
    slopes[r] = walkers[r].slopes;
    overlaps[r] = row(gram, walkers[r].pending.atom);
    sizes[r] = Vec(walkers[r].pending.size);
    firsts[r] = seconds[r] = Vec(0.0f);
  }
  Ints positions = xsimd::to_int(lane_numbers());
  for (Index j = 0; j < gram.width; j += kLanes, positions += Ints(kLanes)) {
    FISHERCORE_UNROLL
    for (int r = 0; r < R; ++r) {
      const Vec updated = xsimd::fnma(sizes[r], load(overlaps[r] + j), load(slopes[r] + j));
      store(slopes[r] + j, updated);
      const Ints key = (as_ints(updated) & Ints(0x7fffffff & ~low)) | positions;
      seconds[r] = larger(seconds[r], as_floats(xsimd::min(as_ints(firsts[r]), key)));
      firsts[r] = larger(firsts[r], as_floats(key));
    }
  }
  const Reduced<R> best(firsts, larger);
  FISHERCORE_UNROLL
  for (int r = 0; r < R; ++r) {
    const Ints first = as_ints(firsts[r]);
    const Ints others = xsimd::select(first == as_ints(Vec(best[r])), as_ints(seconds[r]), first);
    walkers[r].rivals = as_floats(others | Ints(low)) + walkers[r].margin;
    walkers[r].next.atom = same_bits<std::int32_t>(best[r]) & low;
  }
}

/// Subtracts the pending steps from the residuals, and sets the size of each next step to its
/// atom's exact slope.
template <int R>
void measure(const ExactSlopes& exact, Walker* walkers) {
  const ConstRows atoms = exact.atoms;
  Vec products[R];
  FISHERCORE_UNROLL
  for (int r = 0; r < R; ++r) {
    float* residual = walkers[r].residual;
    const float *last = row(atoms, walkers[r].pending.atom),
                *atom = row(atoms, walkers[r].next.atom);
    const Vec size(walkers[r].pending.size);
    walkers[r].pending.size = 0;
    Vec sums[4] = {};  // Separate chains hide the latency of the multiply-add.
    in_groups<4, kLanes>(0, atoms.width, [&](auto vectors, Index start) {
      FISHERCORE_UNROLL
      for (int v = 0; v < decltype(vectors)::value; ++v) {
        const Index j = start + v * kLanes;
        const Vec rest = xsimd::fnma(size, load(last + j), load(residual + j));
        store(residual + j, rest);
        sums[v] = xsimd::fma(rest, load(atom + j), sums[v]);
      }
    });
    products[r] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  const Reduced<R> slopes(products, kSum);
  for (int r = 0; r < R; ++r) {
    const Index atom = walkers[r].next.atom;
    walkers[r].next.size =
        exact.pull ? slopes[r] + exact.pull[atom] * walkers[r].shortfalls[atom] : slopes[r];
  }
}

/// Makes the next step the best among those that could beat it. The lower atom wins a tie.
inline void settle(const ExactSlopes& exact, Walker& walker, std::int32_t* candidates) {
  const auto size_of = [](Step step) { return step.size < 0 ? -step.size : step.size; };
  const auto list_from = [&](float least) {
    return list_where(exact.atoms.count, 0, candidates,
                      [&](Index j) { return xsimd::abs(load(walker.slopes + j)) >= Vec(least); });
  };
  const Step nominated = walker.next;
  Index count = list_from(size_of(nominated) - walker.margin);
  // The slopes have shrunk to the margin, as after a massive channel: all are found again, once.
  if (count > exact.atoms.count / 8 && walker.margin > 0) {
    count = list_from(0);
    walker.margin = 0;
  }
  Step best = nominated;
  for (Index i = 0; i < count; ++i) {
    Step& step = walker.next = {candidates[i], nominated.size};
    if (step.atom != nominated.atom) measure<1>(exact, &walker);
    walker.slopes[step.atom] = step.size;
    if (size_of(step) > size_of(best) || (size_of(step) == size_of(best) && step.atom < best.atom))
      best = step;
  }
  walker.next = best;
}

/// Like `pursue`, and takes the steps from the residuals.
FISHERCORE_FLATTEN void pursue_screened(const Pursuit& pursuit, Rows slopes, const StepLists& out,
                                        const ExactSlopes& exact, const ScreenedRows& rows,
                                        std::int32_t* candidates) {
  const std::int32_t low = position_bits(slopes.width);
  Walker walkers[kScreenedTurns];
  for (Index i = 0; i < slopes.count; ++i) {
    walkers[i] = {
        {}, row(rows.residuals, i), row(rows.shortfalls, i), row(slopes, i), rows.margins[i], {},
        {}};
  }
  for (int taken = 0; taken < pursuit.steps; ++taken) {
    in_groups<kScreenedTurns, 1>(0, slopes.count, [&](auto group, Index i) {
      nominate<decltype(group)::value>(walkers + i, pursuit.gram, low);
      measure<decltype(group)::value>(exact, walkers + i);
    });
    for (Index i = 0; i < slopes.count; ++i) {
      Walker& walker = walkers[i];
      const Vec gains = walker.rivals * walker.rivals;
      if (xsimd::any((gains >= Vec(walker.next.size * walker.next.size)) &
                     (gains > Vec(out.least_gains[i])))) {
        settle(exact, walker, candidates);
      }
      const Step step = walker.pending = record(pursuit, out, i, taken, walker.next);
      if (exact.pull)
        walker.shortfalls[step.atom] -= static_cast<float>(step.size * exact.scales[step.atom]);
    }
  }
  for (Index i = 0; i < slopes.count; ++i) {
    const float* last = row(exact.atoms, walkers[i].pending.atom);
    float* residual = walkers[i].residual;
    const Vec size(walkers[i].pending.size);
    for (Index j = 0, width = exact.atoms.width; j < width; j += kLanes) {
      store(residual + j, xsimd::fnma(size, load(last + j), load(residual + j)));
    }
  }
}

}  // namespace
}  // namespace fishercore::kernels
