// A Gaussian mixture or a codebook, ready for the kernels. A codebook is scored as a mixture with
// unit variances and no constants.
#pragma once

#include <atomic>
#include <vector>

#include "kernels/packed_matrix.hpp"

namespace fishercore {

struct PackedMixture {
  Index count;
  Index width;
  bool has_variances;
  std::vector<double> weights;
  double max_length;  ///< Of a descriptor whose scores cannot overflow.

  // The exact score.
  PaddedMatrix means;
  PaddedMatrix inverse_deviations;
  Buffer<float> constants;  ///< Less the largest of them, which is `top_constant`.
  double top_constant = 0;

  // The screen: a product with [y, y^2], or for a codebook with y, where y = x - origin.
  PaddedMatrix origin;
  bool has_origin = false;
  PackedMatrix screen;
  float rounding;  ///< The relative error that the screen allows for.
  float slack;     ///< That error's part that does not depend on the descriptor, for most scores.

  /// codebook_beta(), once it has been asked for.
  std::unique_ptr<std::atomic<double>> beta = std::make_unique<std::atomic<double>>(0);

  kernels::Components components() const {
    return {constants.data(), means[0], has_variances ? inverse_deviations[0] : nullptr,
            means.rows().stride};
  }
};

}  // namespace fishercore
