// Matching pursuit and the lasso in Gram form (Liu et al., Eqs. 7, 15 and 18).
//
// Atoms are scaled to unit curvature, so the Gram matrix (lambda included) has a unit diagonal.
// The best step is then the largest slope in size, and taking it subtracts one row of the matrix.
#pragma once

#include "kernels/simd/lanes.hpp"
#include "kernels/simd/masks.hpp"

namespace fishercore::kernels {
namespace {

/// The largest size seen and its position; the lower position wins a tie.
class Largest {
 public:
  /// `positions` holds that of the first lane throughout.
  FISHERCORE_FLATTEN void offer(Vec values, Ints positions) {
    // Sizes order as their bits do, and integer comparisons leave the multipliers free.
    const Ints sizes = as_ints(values) & Ints(0x7fffffff);
    positions_ = xsimd::select(sizes > sizes_, positions, positions_);
    sizes_ = xsimd::max(sizes_, sizes);
  }

  Vec sizes() const { return as_floats(sizes_); }

  /// The winning position is the least lane of this.
  Vec positions_of(float largest) const {
    return xsimd::select(sizes() == Vec(largest), xsimd::to_float(positions_) + lane_numbers(),
                         Vec(kInfinity));
  }

 private:
  Ints sizes_ = Ints(0);
  Ints positions_ = Ints(0);
};

/// Splits products with [discriminative, residual, coder] into padded slopes, and adds the pull
/// of the supervised code c. Also gives c and |c|^2.
void guide_slopes(Rows products, const Guide& guide, Rows slopes, Rows codes,
                  float* squared_codes) {
  const auto load_part = [](const float* part, Index j, Index count) {
    return xsimd::select(lane_numbers() < Vec(float(count - j)), load(part + j), Vec(0.0f));
  };
  for (Index i = 0; i < products.count; ++i) {
    const float* discriminative = row(products, i);
    const float* residual = discriminative + guide.discriminative;
    const float* coder = discriminative + guide.coder_column;
    float *out = row(slopes, i), *own_code = row(codes, i);
    squared_codes[i] = sum_of_squares(guide.residual_column, [&](Index j) {
      const Vec code = xsimd::max(load_part(coder, j, guide.discriminative), Vec(0.0f));
      const Vec slope = load_part(discriminative, j, guide.discriminative);
      store(out + j, xsimd::fma(code, load(guide.pull + j), slope));
      store(own_code + j, code);
      return code;
    });
    for (Index j = 0; guide.residual_column + j < slopes.width; j += kLanes) {
      store(out + guide.residual_column + j, load_part(residual, j, guide.residual));
    }
  }
}

/// The step last chosen for a descriptor, which its slopes do not reflect yet.
struct Step {
  Index atom;
  float size;
};

/// For R descriptors at once: applies the pending step and looks for the next, in one pass.
template <int R>
void apply_steps(ConstRows gram, Rows slopes, Index first, const Step* steps, Largest* out) {
  Largest largest[R];
  Vec sizes[R];
  float* slope[R];
  const float* overlap[R];
  for (int r = 0; r < R; ++r) {
    sizes[r] = Vec(steps[r].size);
    slope[r] = row(slopes, first + r);
    overlap[r] = row(gram, steps[r].atom);
  }
  Ints positions(0);
  for (Index j = 0; j < gram.width; j += kLanes, positions += Ints(kLanes)) {
    for (int r = 0; r < R; ++r) {
      const Vec updated = xsimd::fnma(sizes[r], load(overlap[r] + j), load(slope[r] + j));
      store(slope[r] + j, updated);
      largest[r].offer(updated, positions);
    }
  }
  for (int r = 0; r < R; ++r) out[r] = largest[r];
}

/// Writes row i's step, or a step of 0 if it gains too little, and returns what it wrote.
inline Step record(const Pursuit& pursuit, const StepLists& out, Index i, int number, Step step) {
  if (!(step.size * step.size > out.least_gains[i])) step.size = 0;
  out.codes[i * out.codes_per_row + number] = {
      static_cast<std::int32_t>(out.first_row + i),
      static_cast<std::int32_t>(pursuit.first_index + step.atom), step.size};
  return step;
}

/// Writes pursuit.steps codes for each row.
FISHERCORE_FLATTEN void pursue(const Pursuit& pursuit, Rows slopes, const StepLists& out) {
  // Enough descriptors take turns to hide the latency of an arg-max, and still fit the cache.
  constexpr Index kTurns = 16;
  const Index turns = slopes.width > 1024 ? kTurns / 4 : slopes.width > 384 ? kTurns / 2 : kTurns;
  for (Index first = 0; first < slopes.count; first += turns) {
    const Index count = smaller(turns, slopes.count - first);
    Step steps[kTurns] = {};
    Largest largest[kTurns];
    for (int step = 0; step < pursuit.steps; ++step) {
      in_groups<kManyRegisters ? 4 : 2, 1>(0, count, [&](auto rows, Index i) {
        apply_steps<decltype(rows)::value>(pursuit.gram, slopes, first + i, steps + i, largest + i);
      });
      float sizes[kTurns], atoms[kTurns];
      reduce_each(count, kMax, sizes, [&](Index i) { return largest[i].sizes(); });
      reduce_each(count, kMin, atoms, [&](Index i) { return largest[i].positions_of(sizes[i]); });
      for (Index i = 0; i < count; ++i) {
        const auto atom = static_cast<Index>(atoms[i]);
        steps[i] = record(pursuit, out, first + i, step, {atom, row(slopes, first + i)[atom]});
      }
    }
  }
}

/// Greedy coordinate descent with soft thresholding, for one descriptor; see pursuit/lasso.hpp.
/// Returns whether it converged within `steps`.
bool descend(ConstRows gram, int steps, float least_gain, float* below, float* above, float* code) {
  const auto move = [](Vec low, Vec high, Vec value) {
    return xsimd::max(low, xsimd::min(high, -value));
  };
  Step step{0, 0.0f};
  for (int taken = 0;; ++taken) {
    Largest largest;
    Ints positions(0);
    const float* overlap = row(gram, step.atom);
    for (Index j = 0; j < gram.width; j += kLanes, positions += Ints(kLanes)) {
      const Vec low = xsimd::fnma(Vec(step.size), load(overlap + j), load(below + j));
      const Vec high = xsimd::fnma(Vec(step.size), load(overlap + j), load(above + j));
      store(below + j, low);
      store(above + j, high);
      largest.offer(move(low, high, load(code + j)), positions);
    }
    const auto atom =
        static_cast<Index>(reduce(largest.positions_of(reduce(largest.sizes(), kMax)), kMin));
    step = {atom, move(below[atom], above[atom], code[atom]).first()};
    if (step.size * step.size <= least_gain) return true;
    if (taken == steps) return false;
    code[atom] += step.size;
  }
}

/// Adds max(0, product) to `sums`, times each row's weight if there are weights.
void sum_rectified(Rows products, const float* weights, float* sums) {
  constexpr int kChains = 4;  // They hide the latency of the multiply-add.
  for (Index j = 0; j < products.width; j += kLanes) {
    Vec chains[kChains] = {};
    in_groups<kChains, 1>(0, products.count, [&](auto rows, Index first) {
      FISHERCORE_UNROLL
      for (int r = 0; r < decltype(rows)::value; ++r) {
        const Vec code = xsimd::max(load(row(products, first + r) + j), Vec(0.0f));
        chains[r] = xsimd::fma(code, Vec(weights ? weights[first + r] : 1.0f), chains[r]);
      }
    });
    store(sums + j, load(sums + j) + ((chains[0] + chains[1]) + (chains[2] + chains[3])));
  }
}

Index list_positive(const float* values, Index width, std::int32_t* out) {
  return list_where(width, 0, out, [&](Index j) { return load(values + j) > Vec(0.0f); });
}

}  // namespace
}  // namespace fishercore::kernels
