#include "fishercore/rough_layer.hpp"

#include <cmath>

#include "kernels/rough_product.hpp"
#include "runtime/checks.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {

RoughLayer::RoughLayer(Matrix weights) : width_(weights.columns), size_(weights.rows) {
  check_values(weights, "the weights");
  product_ = std::make_shared<const RoughProduct>(PaddedMatrix(weights).rows());
}

void RoughLayer::apply(const Descriptors& X, Matrix bias, float* out,
                       const Execution& execution) const {
  using kernels::kMaxTile;
  struct Workspace {
    Buffer<float> rows, products;
  };
  if (X.width != width_) refuse("the widths of a product differ");
  check_length(bias, "the bias", size_, "row");
  parallel_for(ceil_div(X.count, kMaxTile), execution, [&](Index tile) {
    const Scratch<Workspace> work;
    const Index first = tile * kMaxTile, count = std::min(kMaxTile, X.count - first);
    const Rows rows = rows_in(work->rows, count, width_);
    const Rows products = rows_in(work->products, count, size_);
    float squared_lengths[kMaxTile], steps[kMaxTile];
    kernels::active().read_rows(X, first, rows, squared_lengths);
    product_->multiply(rows, squared_lengths, products, steps, {});
    for (Index i = 0; i < count; ++i) {
      float* own = out + (first + i) * size_;
      std::transform(row(products, i), row(products, i) + size_, bias.data, own, std::plus<>());
      if (!(squared_lengths[i] < 1e38f)) std::fill_n(own, size_, NAN);
    }
  });
}

}  // namespace fishercore
