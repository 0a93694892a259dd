// The supervised coder c = max(0, P x + b) (Liu et al., Eq. 17): its encoder and its gradient.
#include "fishercore/learning.hpp"
#include "pooling/codes.hpp"
#include "pooling/plan.hpp"
#include "pursuit/packed_dictionary.hpp"

namespace fishercore {
namespace {

class AffineCoder : public Coder {
 public:
  explicit AffineCoder(const SupervisedCoder& coder)
      : Coder(coder.packed->width, coder.packed->count), affine_(coder.packed) {
    max_length = affine_->max_length;
  }

  /// Calls use(first, products) with P x + b for each tile of the segment.
  template <class Use>
  void for_each_tile(const Segment& segment, const Use& use) const {
    const Scratch<Buffer<float>> buffer;
    const PackedMatrix& product = affine_->product;
    for (Index first = 0; first < segment.rows.count; first += product.tile_rows()) {
      const Rows rows = slice(segment.rows, first, product.tile_rows());
      const Rows products = rows_in(*buffer, rows.count, blocks);
      product.multiply(rows, products);
      use(first, products);
    }
  }

 private:
  std::shared_ptr<const PackedAffine> affine_;
};

/// The codes are dense, so they go straight to the masses.
class SummingCoder : public AffineCoder {
 public:
  explicit SummingCoder(const SupervisedCoder& coder) : AffineCoder(coder) { moments = 0; }

  void pool(Segment& segment, Sums& sums) const override {
    Buffer<float> total(padded(blocks), 0.0f);
    for_each_tile(segment, [&](Index first, Rows products) {
      const float* weights = segment.weights.empty() ? nullptr : &segment.weights[first];
      kernels::active().sum_rectified(products, weights, total.data());
    });
    for (Index j = 0; j < blocks; ++j) sums.mass[j] += total[j];
  }
};

/// Codes each active unit with its upstream gradient, so that sum pooling backpropagates.
class GradientCoder : public Coder {
 public:
  GradientCoder(Index width, Matrix codes, const std::int64_t* owners, Matrix upstream)
      : Coder(width, codes.columns), codes_(codes), owners_(owners), upstream_(upstream) {}

  void code(Segment& segment) const override {
    Code* next = room(segment.codes, segment.rows.count * blocks);
    for (std::int32_t i = 0; i < segment.rows.count; ++i) {
      const float* code = row(codes_, segment.first + i);
      const float* gradient = row(upstream_, owners_[segment.first + i]);
      for (std::int32_t j = 0; j < codes_.columns; ++j) {
        *next = {i, j, gradient[j]};
        next += code[j] > 0;
      }
    }
    segment.codes.resize(next - segment.codes.data());
  }

 private:
  Matrix codes_;
  const std::int64_t* owners_;
  Matrix upstream_;
};

}  // namespace

Encoder supc_encoder(const SupervisedCoder& coder, Pooling pooling) {
  return make_encoder(std::make_unique<SummingCoder>(coder),
                      {std::vector<Scalar>(coder.packed->count), {}}, pooling);
}

Index code_count(const SupervisedCoder& coder) { return coder.packed->count; }

void supervised_codes(const SupervisedCoder& coder, const Descriptors& set, float* out,
                      const Execution& execution) {
  const AffineCoder affine(coder);
  const Index count = code_count(coder);
  for_each_segment(set, affine, execution, [&](Segment& segment) {
    affine.for_each_tile(segment, [&](Index first, Rows products) {
      for (Index i = 0; i < products.count; ++i) {
        std::transform(row(products, i), row(products, i) + count,
                       out + (segment.first + first + i) * count,
                       [](float product) { return std::max(product, 0.0f); });
      }
    });
  });
}

Statistics coder_gradient(Matrix codes, const Descriptors& set, const std::int64_t* owners,
                          Matrix upstream, const Execution& execution) {
  const auto is_set = [&](std::int64_t owner) { return owner >= 0 && owner < upstream.rows; };
  if (codes.rows != set.count) refuse("codes must have a row for each descriptor");
  if (upstream.columns != codes.columns || !std::all_of(owners, owners + set.count, is_set)) {
    refuse("upstream must have a row for each owner and a column for each code");
  }
  return statistics_of(set, GradientCoder(set.width, codes, owners, upstream), execution);
}

}  // namespace fishercore
