// The supervised coder c = max(0, P x + b) (Liu et al., Eq. 17): its encoder and its gradient.
#include "fishercore/learning.hpp"
#include "pipeline/codes.hpp"
#include "pipeline/plan.hpp"
#include "pursuit/packed_dictionary.hpp"

namespace fishercore {
namespace {

class AffineCoding : public Coding {
 public:
  explicit AffineCoding(const SupervisedCoder& coder)
      : Coding(coder.packed->width, coder.packed->count), affine_(coder.packed) {
    max_length = affine_->max_length;
  }

  /// Calls use(first, products) with P x + b for each tile of the segment.
  template <class Use>
  void for_each_tile(const Segment& segment, const Use& use) const {
    const Scratch<Buffer<float>> buffer;
    const PackedMatrix& product = affine_->product;
    for (Index first = 0; first < segment.rows.count; first += product.tile_rows()) {
      const Rows rows = slice(segment.rows, first, product.tile_rows());
      const Rows products = rows_in(*buffer, rows.count, owners.count);
      product.multiply(rows, products, segment.upcoming_for(first, rows.count));
      use(first, products);
    }
  }

 private:
  std::shared_ptr<const PackedAffine> affine_;
};

/// The codes are dense, so they go straight to the masses.
class SummingCoding : public AffineCoding {
 public:
  explicit SummingCoding(const SupervisedCoder& coder) : AffineCoding(coder) { owners.moments = 0; }

  void pool(Segment& segment, Sums& sums) const override {
    Buffer<float> total(padded(owners.count), 0.0f);
    for_each_tile(segment, [&](Index first, Rows products) {
      const float* weights = segment.weights.empty() ? nullptr : &segment.weights[first];
      kernels::active().sum_rectified(products, weights, total.data());
    });
    for (Index j = 0; j < owners.count; ++j) sums.mass[j] += total[j];
  }
};

/// Codes each active unit with its upstream gradient, so that sum pooling backpropagates.
class GradientCoding : public Coding {
 public:
  GradientCoding(Index width, Matrix codes, const std::int64_t* set_of, Matrix upstream)
      : Coding(width, codes.columns), codes_(codes), set_of_(set_of), upstream_(upstream) {}

  void code(Segment& segment) const override {
    Code* next = resized(segment.codes, segment.rows.count * owners.count);
    for (std::int32_t i = 0; i < segment.rows.count; ++i) {
      const float* code = row(codes_, segment.first + i);
      const float* gradient = row(upstream_, set_of_[segment.first + i]);
      for (std::int32_t j = 0; j < codes_.columns; ++j) {
        *next = {i, j, gradient[j]};
        next += code[j] > 0;
      }
    }
    segment.codes.resize(next - segment.codes.data());
  }

 private:
  Matrix codes_;
  const std::int64_t* set_of_;
  Matrix upstream_;
};

}  // namespace

Encoder supc_encoder(const SupervisedCoder& coder, Pooling pooling) {
  Layout layout;
  layout.scalars.resize(coder.packed->count);
  return make_encoder(std::make_unique<SummingCoding>(coder), std::move(layout), pooling,
                      defaults::kHistogram);
}

Index code_count(const SupervisedCoder& coder) { return coder.packed->count; }

void supervised_codes(const SupervisedCoder& coder, const Descriptors& set, float* out,
                      const Execution& execution) {
  const AffineCoding affine(coder);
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

Statistics coder_gradient(Matrix codes, const Descriptors& set, const std::int64_t* set_of,
                          Matrix upstream, const Execution& execution) {
  const auto is_set = [&](std::int64_t owner) { return owner >= 0 && owner < upstream.rows; };
  if (codes.rows != set.count) refuse("codes must have a row for each descriptor");
  if (upstream.columns != codes.columns || !std::all_of(set_of, set_of + set.count, is_set)) {
    refuse("upstream must have a row for each set and a column for each code");
  }
  return statistics_of(set, GradientCoding(set.width, codes, set_of, upstream), execution);
}

}  // namespace fishercore
