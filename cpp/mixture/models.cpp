// Checks and packs mixtures.
#include "fishercore/models.hpp"

#include <cmath>
#include <limits>

#include "mixture/packed_mixture.hpp"
#include "runtime/checks.hpp"

namespace fishercore {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
constexpr double kMaxScore = 1e36;

/// Centres the screen on the means, where that spares it much cancellation. Left at zero, the
/// origin costs no pass and keeps sparse descriptors sparse.
void choose_origin(PackedMixture& mixture) {
  std::vector<double> center(mixture.width);
  double offset = 0, spread = 0;
  for (Index k = 0; k < mixture.count; ++k) {
    const double share = mixture.weights[k];
    for (Index j = 0; j < mixture.width; ++j) center[j] += share * mixture.means[k][j];
  }
  for (Index k = 0; k < mixture.count; ++k) {
    for (Index j = 0; j < mixture.width; ++j) {
      const double scale = mixture.has_variances ? mixture.inverse_deviations[k][j] : 1;
      const double far = center[j] * scale, near = mixture.means[k][j] * scale - far;
      offset += mixture.weights[k] * far * far;
      spread += mixture.weights[k] * (near * near + mixture.has_variances);
    }
  }
  mixture.origin = PaddedMatrix(1, mixture.width);
  mixture.has_origin = offset > 4 * spread;
  if (mixture.has_origin) std::copy(center.begin(), center.end(), mixture.origin[0]);
}

/// With Y = |y / deviation|^2 and M the same for the mean, the product's terms total at most
/// Y + M + |constant| in size. Adding `rounding` times that makes each score an upper bound.
void pack_screen(PackedMixture& mixture) {
  const Index width = mixture.width, depth = mixture.has_variances ? 2 * width : width;
  const double rounding = std::ldexp(static_cast<double>(depth + 16), -24);
  PaddedMatrix factors(mixture.count, depth);
  std::vector<float> biases(mixture.count, kNever);
  std::vector<double> errors;
  double top_scale = 0;
  for (Index k = 0; k < mixture.count; ++k) {
    if (mixture.weights[k] == 0) continue;
    double mean_size = 0;
    for (Index j = 0; j < width; ++j) {
      const double scale = mixture.has_variances ? mixture.inverse_deviations[k][j] : 1;
      const double mean = double{mixture.means[k][j]} - mixture.origin[0][j];
      factors[k][j] = static_cast<float>(mean * scale * scale);
      if (mixture.has_variances) {
        factors[k][width + j] = static_cast<float>((rounding - 0.5) * scale * scale);
      }
      mean_size += mean * scale * mean * scale;
      top_scale = std::max(top_scale, scale);
    }
    if (mean_size > kMaxScore) {
      refuse("component ", k, " lies too many deviations from the others for float32 arithmetic");
    }
    const double constant = mixture.constants[k];
    biases[k] = static_cast<float>(constant - mean_size / 2 + rounding * (mean_size - constant));
    errors.push_back(rounding * (3 * mean_size - constant));
  }
  mixture.screen = PackedMatrix(std::as_const(factors).rows(), depth);
  std::fill(mixture.screen.bias().begin(), mixture.screen.bias().end(), kNever);
  std::copy(biases.begin(), biases.end(), mixture.screen.bias().begin());

  const auto typical = errors.begin() + (errors.size() - 1) * 9 / 10;
  std::nth_element(errors.begin(), typical, errors.end());
  mixture.rounding = static_cast<float>(rounding);
  mixture.slack = static_cast<float>(*typical);
  const double origin_length = std::sqrt(squared_length(mixture.origin[0], width));
  mixture.max_length = std::min(kMaxLength, std::sqrt(kMaxScore) / top_scale - origin_length);
  if (mixture.max_length <= 0) refuse("the variances are too small for float32 arithmetic");
}

PackedMixture with_means(Matrix means, const char* name, bool has_variances) {
  check_values(means, name);
  if (means.rows >= 1 << kernels::kRowShift) refuse(name, " has too many rows");
  PackedMixture mixture{};
  mixture.count = means.rows;
  mixture.width = means.columns;
  mixture.has_variances = has_variances;
  mixture.weights.assign(means.rows, 1 / static_cast<double>(means.rows));
  mixture.means = PaddedMatrix(means);
  mixture.constants.assign(means.rows, 0.0f);
  return mixture;
}

std::shared_ptr<const PackedMixture> with_screen(PackedMixture mixture) {
  choose_origin(mixture);
  pack_screen(mixture);
  return std::make_shared<const PackedMixture>(std::move(mixture));
}

void set_weights(PackedMixture& mixture, Matrix weights) {
  check_length(weights, "weights", mixture.count, "component");
  double total = 0;
  for (Index k = 0; k < mixture.count; ++k) {
    check_non_negative(weights.data[k], "weights");
    total += mixture.weights[k] = weights.data[k];
  }
  if (std::abs(total - 1) > 1e-3) refuse("weights must sum to one, not to ", total);
}

void set_variances(PackedMixture& mixture, Matrix variances) {
  constexpr double kLogTwoPi = 1.8378770664093453;
  if (variances.rows != mixture.count || variances.columns != mixture.width) {
    refuse("variances must have the shape of means, (", mixture.count, ", ", mixture.width,
           "), not (", variances.rows, ", ", variances.columns, ")");
  }
  check_values(variances, "variances", kMaxScore);
  mixture.inverse_deviations = PaddedMatrix(mixture.count, mixture.width);
  std::vector<double> constants(mixture.count);
  for (Index k = 0; k < mixture.count; ++k) {
    constants[k] = std::log(mixture.weights[k]);
    for (Index j = 0; j < mixture.width; ++j) {
      const double variance = row(variances, k)[j];
      if (variance < 1 / kMaxScore) {
        refuse("variances must be positive and at least ", 1 / kMaxScore, ", but row ", k, " has ",
               variance);
      }
      mixture.inverse_deviations[k][j] = static_cast<float>(1 / std::sqrt(variance));
      constants[k] -= (kLogTwoPi + std::log(variance)) / 2;
    }
  }
  mixture.top_constant = *std::max_element(constants.begin(), constants.end());
  for (Index k = 0; k < mixture.count; ++k) {
    mixture.constants[k] = static_cast<float>(constants[k] - mixture.top_constant);
  }
}

}  // namespace

Gmm::Gmm(Matrix weights, Matrix means, Matrix variances) {
  PackedMixture mixture = with_means(means, "means", true);
  set_weights(mixture, weights);
  set_variances(mixture, variances);
  packed = with_screen(std::move(mixture));
}

Index Gmm::components() const { return packed->count; }

Codebook::Codebook(Matrix centers) {
  PackedMixture mixture = with_means(centers, "centers", false);
  const double size = std::sqrt(squared_length(centers.data, centers.rows * centers.columns));
  if (size > 0 && size < kMinLength) {
    refuse("centers are too small: lengths under ", kMinLength, " underflow float32 arithmetic");
  }
  packed = with_screen(std::move(mixture));
}

}  // namespace fishercore
