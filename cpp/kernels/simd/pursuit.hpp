// Matching pursuit and the lasso in Gram form (Liu et al., Eqs. 7, 15 and 18).
//
// Atoms are scaled to unit curvature, so the Gram matrix (lambda included) has a unit diagonal.
// The best step is then the largest slope in size, and taking it subtracts one row of the matrix.
#pragma once

#include "kernels/simd/vec.hpp"

namespace fishercore::kernels {
namespace {

/// The largest size seen and its position; the lower position wins a tie.
class Largest {
 public:
  void offer(Vec values, Vec positions) {
    const Vec sizes = xsimd::abs(values);
    positions_ = xsimd::select(sizes > sizes_, positions, positions_);
    sizes_ = xsimd::max(sizes_, sizes);
  }

  Index position() const {
    const Mask winners = sizes_ == Vec(xsimd::reduce_max(sizes_));
    return static_cast<Index>(
        -xsimd::reduce_max(xsimd::select(winners, -positions_, Vec(kLowest))));
  }

 private:
  Vec sizes_{0.0f};
  Vec positions_{0.0f};
};

/// Splits products with [discriminative, residual, coder] into padded slopes, and adds the pull
/// of the supervised code c. Also gives |c|^2.
void guide_slopes(Rows products, const Guide& guide, Rows slopes, float* squared_codes) {
  const auto load_part = [](const float* part, Index j, Index count) {
    return xsimd::select(lane_numbers() < Vec(float(count - j)), load(part + j), Vec(0.0f));
  };
  for (Index i = 0; i < products.count; ++i) {
    const float* discriminative = row(products, i);
    const float* residual = discriminative + guide.discriminative;
    const float* coder = residual + guide.residual;
    float* out = row(slopes, i);
    squared_codes[i] = sum_of_squares(guide.residual_column, [&](Index j) {
      const Vec code = xsimd::max(load_part(coder, j, guide.discriminative), Vec(0.0f));
      const Vec slope = load_part(discriminative, j, guide.discriminative);
      store(out + j, xsimd::fma(code, load(guide.pull + j), slope));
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

/// For R descriptors at once: applies the pending step and chooses the next, in one pass.
template <int R>
void next_steps(ConstRows gram, Rows slopes, Index first, Step* steps) {
  Largest largest[R];
  Vec sizes[R];
  float* slope[R];
  const float* overlap[R];
  for (int r = 0; r < R; ++r) {
    sizes[r] = Vec(steps[r].size);
    slope[r] = row(slopes, first + r);
    overlap[r] = row(gram, steps[r].atom);
  }
  Vec positions = lane_numbers();
  for (Index j = 0; j < gram.width; j += kLanes, positions += float{kLanes}) {
    for (int r = 0; r < R; ++r) {
      const Vec updated = xsimd::fnma(sizes[r], load(overlap[r] + j), load(slope[r] + j));
      store(slope[r] + j, updated);
      largest[r].offer(updated, positions);
    }
  }
  for (int r = 0; r < R; ++r) {
    const Index atom = largest[r].position();
    steps[r] = {atom, slope[r][atom]};
  }
}

/// Writes pursuit.steps codes for each row; a step no larger than the row's least has value 0.
void pursue(const Pursuit& pursuit, Rows slopes, const float* least_steps, Index first_row,
            Code* codes, Index codes_per_row) {
  // Enough descriptors take turns to hide the latency of an arg-max, and still fit the cache.
  constexpr Index kTurns = 12;
  for (Index first = 0; first < slopes.count; first += kTurns) {
    const Index count = smaller(kTurns, slopes.count - first);
    Step steps[kTurns] = {};
    for (int step = 0; step < pursuit.steps; ++step) {
      in_groups<kManyRegisters ? 4 : 2, 1>(0, count, [&](auto rows, Index i) {
        constexpr int R = decltype(rows)::value;
        next_steps<R>(pursuit.gram, slopes, first + i, steps + i);
        for (Index r = i; r < i + R; ++r) {
          if (steps[r].size * steps[r].size <= least_steps[first + r]) steps[r].size = 0;
          codes[(first + r) * codes_per_row + step] = {
              static_cast<std::int32_t>(first_row + first + r),
              static_cast<std::int32_t>(pursuit.first_index + steps[r].atom), steps[r].size};
        }
      });
    }
  }
}

/// Greedy coordinate descent with soft thresholding, from zero, for one descriptor.
void lasso(ConstRows gram, const float* thresholds, float least_step, float* slopes, float* code) {
  constexpr Index kMaxSteps = 20000;
  const auto move = [&](Index j) {
    const Vec slope = load(slopes + j), threshold = load(thresholds + j);
    // The soft threshold of code + slope, less the code, without their cancellation.
    return xsimd::max(slope - threshold, xsimd::min(slope + threshold, -load(code + j)));
  };
  for (Index j = 0; j < gram.width; j += kLanes) store(code + j, Vec(0.0f));
  Step step{0, 0.0f};
  for (Index taken = 0; taken < kMaxSteps; ++taken) {
    Largest largest;
    Vec positions = lane_numbers();
    const float* overlap = row(gram, step.atom);
    for (Index j = 0; j < gram.width; j += kLanes, positions += float{kLanes}) {
      store(slopes + j, xsimd::fnma(Vec(step.size), load(overlap + j), load(slopes + j)));
      largest.offer(move(j), positions);
    }
    step.atom = largest.position();
    float moves[kLanes];
    store(moves, move(step.atom / kLanes * kLanes));
    step.size = moves[step.atom % kLanes];
    if (step.size * step.size <= least_step) return;
    code[step.atom] += step.size;
  }
}

/// Adds max(0, product) to `sums`, times each row's weight if there are weights.
void sum_rectified(Rows products, const float* weights, float* sums) {
  for (Index j = 0; j < products.width; j += kLanes) {
    Vec sum(0.0f);
    for (Index i = 0; i < products.count; ++i) {
      const Vec code = xsimd::max(load(row(products, i) + j), Vec(0.0f));
      sum = xsimd::fma(code, Vec(weights ? weights[i] : 1.0f), sum);
    }
    store(sums + j, load(sums + j) + sum);
  }
}

Index list_positive(const float* values, Index width, std::int32_t* out) {
  return list_where(width, 0, out, [&](Index j) { return load(values + j) > Vec(0.0f); });
}

}  // namespace
}  // namespace fishercore::kernels
