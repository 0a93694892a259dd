// A Gaussian mixture or a codebook, ready for the kernels. A codebook is scored as a mixture with
// unit variances and no constants.
#pragma once

#include <atomic>
#include <vector>

#include "mixture/screen.hpp"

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

  Screen screen;

  /// codebook_beta(), once it has been asked for.
  std::unique_ptr<std::atomic<double>> beta = std::make_unique<std::atomic<double>>(0);

  kernels::Components components() const {
    return {constants.data(), means[0], has_variances ? inverse_deviations[0] : nullptr,
            means.rows().stride};
  }
};

}  // namespace fishercore
