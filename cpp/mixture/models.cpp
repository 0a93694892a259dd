// Checks and packs mixtures.
#include "fishercore/models.hpp"

#include <cmath>

#include "mixture/packed_mixture.hpp"
#include "runtime/checks.hpp"

namespace fishercore {
namespace {

constexpr double kMaxScore = 1e36;

/// The longest descriptor whose distance from every mean, in deviations, can still be squared.
double longest_descriptor(const PackedMixture& mixture) {
  double longest = kMaxLength;
  for (Index k = 0; mixture.has_variances && k < mixture.count; ++k) {
    const float* scales = mixture.inverse_deviations[k];
    const double reach = std::sqrt(kMaxScore) / *std::max_element(scales, scales + mixture.width);
    longest = std::min(longest, reach - std::sqrt(squared_length(mixture.means[k], mixture.width)));
    if (longest <= 0)
      refuse("the variances of component ", k, " are too small for float32 arithmetic");
  }
  return longest;
}

PackedMixture with_means(Matrix means, const char* name, bool has_variances) {
  check_values(means, name);
  if (means.rows > kernels::kComponentBits) refuse(name, " has too many rows");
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
  mixture.max_length = longest_descriptor(mixture);
  mixture.screen = Screen(mixture);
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
