#include "moments/outer_products.hpp"

#include "fishercore/learning.hpp"
#include "pipeline/summing.hpp"

namespace fishercore {
namespace {

/// Owner j holds row j of the sum of y y', and one more owner the sum of y.
class CentredCoding : public Coding {
 public:
  explicit CentredCoding(Matrix origin)
      : Coding(origin.columns, origin.columns + 1), origin_(origin) {}

  void pool(Segment& segment, Sums& sums) const override {
    const Rows y = segment.rows;
    kernels::active().center_rows(y, origin_[0]);
    add_outer_products(read_only(y), width, nullptr, segment.upcoming, sums);
    Buffer<float> total(y.width, 0.0f);
    for (Index i = 0; i < y.count; ++i) kernels::active().add(row(y, i), y.width, total.data());
    kernels::active().add(total.data(), y.width, sums.start(width));
  }

 private:
  PaddedMatrix origin_;
};

}  // namespace

void add_outer_products(ConstRows y, Index width, const float* weights, Upcoming upcoming,
                        Sums& sums) {
  constexpr Index kBand = 48;
  struct Workspace {
    Buffer<float> band, products;
  };
  const kernels::Table& kernels = kernels::active();
  const Scratch<Workspace> work;
  for (Index start = 0; start < width; start += kBand) {
    const Rows band = rows_in(work->band, std::min(kBand, width - start), y.count);
    kernels.transpose_rows({y.data + start, y.count, band.count, y.stride}, band.data, band.stride);
    for (Index j = 0; weights && j < band.count; ++j) {
      for (Index i = 0; i < y.count; ++i) row(band, j)[i] *= weights[i];
    }
    const Rows products = rows_in(work->products, band.count, width - start);
    multiply(band, {y.data + start, y.count, products.width, y.stride}, products,
             std::exchange(upcoming, {}));
    for (Index j = 0; j < band.count; ++j)
      kernels.add(row(products, j), products.width, sums.start(start + j) + start);
  }
}

Statistics centred_moments(const Descriptors& set, const float* origin,
                           const Execution& execution) {
  return statistics_of(set, CentredCoding({origin, 1, set.width}), execution);
}

}  // namespace fishercore
