// A network's linear layer in int16, for processors that have no shorter numbers.
#pragma once

#include <memory>

#include "fishercore/execution.hpp"
#include "fishercore/views.hpp"

namespace fishercore {

class RoughProduct;

/// Each row of the weights and of the input is rounded to steps of 1/32,000 of its length.
class RoughLayer {
 public:
  /// `weights` has a row for each output.
  explicit RoughLayer(Matrix weights);

  Index size() const { return size_; }
  /// X weights' + bias. A row of X that is not finite gives NaN.
  void apply(const Descriptors& X, Matrix bias, float* out, const Execution& = {}) const;

 private:
  std::shared_ptr<const RoughProduct> product_;
  Index width_, size_;
};

}  // namespace fishercore
