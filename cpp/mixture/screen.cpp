#include "mixture/screen.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "mixture/packed_mixture.hpp"

namespace fishercore {
namespace {

using kernels::kNever;
using kernels::kPairLength;
using kernels::kSquareWeight;

constexpr double kEpsilon = std::numeric_limits<float>::epsilon();

double scale_of(const PackedMixture& mixture, Index k, Index j) {
  return mixture.has_variances ? mixture.inverse_deviations[k][j] : 1;
}

double length_of(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum);
}

/// Rounds factors / step into slots: first halves and then second halves. Returns the length of
/// the rounding error.
double round_into(const std::vector<double>& factors, double step, float* slots) {
  const std::size_t count = factors.size() / 2;
  double error = 0;
  for (std::size_t j = 0; j < count; ++j) {
    std::int16_t pair[2];
    for (const std::size_t half : {0, 1}) {
      const double exact = factors[half * count + j] / step;
      pair[half] = static_cast<std::int16_t>(std::lrint(exact));
      error += (pair[half] - exact) * (pair[half] - exact);
    }
    std::memcpy(slots + j, pair, sizeof pair);
  }
  return std::sqrt(error);
}

}  // namespace

/// The origin moves to the centre of the means only where that spares much cancellation: left at
/// zero, it keeps sparse descriptors sparse.
void Screen::choose_frame(const PackedMixture& mixture) {
  const Index width = mixture.width;
  std::vector<double> center(width), deviations(width);
  for (Index k = 0; k < mixture.count; ++k) {
    for (Index j = 0; j < width; ++j) {
      center[j] += mixture.weights[k] * mixture.means[k][j];
      deviations[j] += mixture.weights[k] / scale_of(mixture, k, j);
    }
  }
  std::vector<double> inverses(width);
  for (Index j = 0; j < width; ++j) inverses[j] = 1 / deviations[j];
  double offset = 0, spread = 0;
  for (Index k = 0; k < mixture.count; ++k) {
    for (Index j = 0; j < width; ++j) {
      const double far = center[j] * inverses[j], near = mixture.means[k][j] * inverses[j] - far;
      offset += mixture.weights[k] * far * far;
      spread += mixture.weights[k] * (near * near + with_squares_);
    }
  }
  origin_.assign(padded(width) + kernels::kPad, 0.0f);
  stretch_.assign(padded(width) + kernels::kPad, 0.0f);
  if (offset > spread) std::copy(center.begin(), center.end(), origin_.begin());
  // A codebook is stretched evenly, by a power of two, so that |y|^2 can be had from |a|^2.
  const double even = std::exp2(std::round(-std::log2(std::clamp(spread, 1e-30, 1e30)) / 2));
  for (Index j = 0; j < width; ++j) {
    stretch_[j] = static_cast<float>(with_squares_ ? inverses[j] : even);
  }
  plain_ = !with_squares_ && offset <= spread && even < 1e10;
  const double rounding = kEpsilon * static_cast<double>(width / 8 + 8);
  offset_factor_ = with_squares_ ? 0 : static_cast<float>((rounding - 0.5) / (even * even));
}

Screen::Screen(const PackedMixture& mixture) : with_squares_(mixture.has_variances) {
  const Index width = mixture.width;
  slots_ = with_squares_ ? width : ceil_div(width, 2);
  choose_frame(mixture);
  PaddedMatrix pairs(mixture.count, slots_);
  std::vector<std::int32_t> margins(mixture.count);
  std::vector<double> factors(2 * slots_), overshoots;
  steps_.assign(padded(mixture.count), 0.0f);
  biases_.assign(padded(mixture.count), kNever);
  spreads_.assign(padded(mixture.count), 0.0f);
  double longest = 0;
  for (Index k = 0; k < mixture.count; ++k) {
    if (mixture.weights[k] == 0) continue;
    double bias = mixture.constants[k];
    for (Index j = 0; j < width; ++j) {
      const double scale = scale_of(mixture, k, j), ratio = scale / stretch_[j];
      const double mean = (double{mixture.means[k][j]} - origin_[j]) * scale;
      factors[j] = mean * ratio;
      if (with_squares_) factors[width + j] = -0.5 * ratio * ratio / kSquareWeight;
      bias -= mean * mean / 2;
    }
    const double length = length_of(factors), step = std::max(length / kPairLength, 1e-30);
    // The descriptor's rounding error is at most 1/2 in each number; 1 covers float arithmetic.
    const double errors = round_into(factors, step, pairs[k]) + std::sqrt(2.0 * slots_) / 2 + 1;
    margins[k] = static_cast<std::int32_t>(errors * (kPairLength + errors));
    steps_[k] = static_cast<float>(std::min(step, 1e30));
    biases_[k] = static_cast<float>(std::max(bias * (1 - 4 * kEpsilon), -1e38));
    overshoots.push_back(double{steps_[k]} * margins[k]);
    spreads_[k] = static_cast<float>(std::min(2.1 * overshoots.back(), 1e38));
    longest = std::max(longest, length);
  }
  product_ = PackedMatrix(std::as_const(pairs).rows(), slots_, kernels::Arithmetic::int16_pairs);
  std::memcpy(product_.bias().data(), margins.data(), margins.size() * sizeof(std::int32_t));

  const auto typical = overshoots.begin() + (overshoots.size() - 1) * 3 / 4;
  std::nth_element(overshoots.begin(), typical, overshoots.end());
  overshoot_per_step_ = static_cast<float>(std::min(1.25 * *typical, 1e37));
  const double longest_allowed = longest > 1e33 ? 0 : 1e36 / longest;
  longest_squared_ = static_cast<float>(std::min(1e37, longest_allowed * longest_allowed));
}

void Screen::multiply(const Segment& segment, Index first, Bounds& bounds) const {
  const Rows rows = slice(segment.rows, first, tile_rows());
  const Rows pairs = rows_in(bounds.pairs, rows.count, slots_);
  kernels::active().round_rows(
      rows,
      {origin_.data(), stretch_.data(), slots_, with_squares_, longest_squared_,
       plain_ ? &segment.squared_lengths[first] : nullptr},
      pairs, bounds.offsets, bounds.row_steps);
  bounds.scores = rows_in(bounds.products, rows.count, product_.columns());
  product_.multiply(pairs, bounds.scores, segment.upcoming_for(first, rows.count));
}

void Screen::bound(const kernels::Selection& selection, Bounds& bounds) const {
  const Rows scores = bounds.scores;
  const float* steps = bounds.row_steps;
  kernels::active().bound_scores(scores, {steps, steps_.data(), biases_.data()}, selection,
                                 resized(bounds.scratch, scores.count * scores.width),
                                 bounds.thresholds);
  for (Index i = 0; i < scores.count; ++i) {
    const bool screened = steps[i] > 0;
    bounds.offsets[i] = screened ? bounds.offsets[i] * offset_factor_ : 0;
    // A generous guess at how far the bounds lie too high. A wrong one only costs time.
    const float overshoot = steps[i] * overshoot_per_step_ - 1e-4f * bounds.offsets[i];
    bounds.thresholds[i] =
        screened ? bounds.thresholds[i] - overshoot : -std::numeric_limits<float>::infinity();
  }
}

void Screen::lead(Bounds& bounds, std::int32_t* leaders) const {
  const kernels::Table& kernels = kernels::active();
  float rivals[kernels::kMaxTile];
  kernels.find_leaders(bounds.scores, {bounds.row_steps, steps_.data(), biases_.data()},
                       spreads_.data(), {leaders, bounds.thresholds, rivals});
  for (Index i = 0; i < bounds.scores.count; ++i) {
    if (rivals[i] < bounds.thresholds[i]) continue;
    leaders[i] = -1;
    kernels.unscale_products(slice(bounds.scores, i, 1),
                             {bounds.row_steps + i, steps_.data(), biases_.data()});
  }
}

}  // namespace fishercore
