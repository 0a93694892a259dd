// Second-order pooling (Carreira, Caseiro, Batista and Sminchisescu, "Semantic Segmentation with
// Second-Order Pooling") under the matrix square root (Lin and Maji, "Improved Bilinear Pooling
// with CNNs"). With y the coordinates of a descriptor and M the mean of y y', the vector is the
// upper triangle of (M + 1e-2 trace(M) / p I)^(1/2), times sqrt(2) off the diagonal.
#include <cmath>

#include "moments/outer_products.hpp"
#include "pipeline/plan.hpp"
#include "pipeline/projection.hpp"

namespace fishercore {
namespace {

/// Of the mean eigenvalue. Without it, the root would blow up the rounding of a small set's zeros.
constexpr double kRidge = 1e-2;

struct Workspace {
  Buffer<float> first, second, third, fourth;
};

/// Coupled Newton-Schulz steps: Y tends to the root and Z to its inverse. The eigenvalues of Y
/// start between `least` and 1.
Rows square_root(Rows Y, double least, Workspace& work) {
  const Index size = Y.count;
  Rows Z = rows_in(work.second, size, size), next = rows_in(work.third, size, size);
  const Rows step = rows_in(work.fourth, size, size);
  for (Index i = 0; i < size; ++i) {
    std::fill_n(row(Z, i), Z.width, 0.0f);
    row(Z, i)[i] = 1;
  }
  // `low` bounds the roots of the eigenvalues of Z Y. Stretching them speeds up the small ones,
  // but past 1.5 it would push the largest towards zero, where it loses its digits.
  for (double low = std::sqrt(least); low < 1 - 1e-6;) {
    const double stretch = std::min(1.5, std::sqrt(3 / (1 + low + low * low)));
    low *= stretch * (3 - stretch * stretch * low * low) / 2;
    low = std::min(low, stretch * (3 - stretch * stretch) / 2);
    multiply(Z, read_only(Y), step);
    for (Index i = 0; i < size; ++i) {
      kernels::active().scale(row(step, i), size, static_cast<float>(-std::pow(stretch, 3) / 2));
      row(step, i)[i] += static_cast<float>(1.5 * stretch);
    }
    multiply(Y, read_only(step), next);
    std::swap(Y, next);
    multiply(step, read_only(Z), next);
    std::swap(Z, next);
  }
  return Y;
}

/// Owner j holds row j of the sum of y y'.
class SecondOrderCoding : public Coding {
 public:
  explicit SecondOrderCoding(std::shared_ptr<const PackedSubspace> subspace)
      : Coding(subspace->width, subspace->count), subspace_(std::move(subspace)) {
    owners.term_width = owners.count;
    min_length = kMinLength;
    max_length = kMaxLength / 10;
  }

  void pool(Segment& segment, Sums& sums) const override {
    const Scratch<Workspace> work;
    const Rows y = rows_in(work->first, segment.rows.count, owners.count);
    subspace_->project(segment.rows, y);
    add_outer_products(read_only(y), owners.count,
                       segment.weights.empty() ? nullptr : segment.weights.data(), segment.upcoming,
                       sums);
  }

  void finish(Sums& sums, double count) const override {
    const Scratch<Workspace> work;
    const Index size = owners.count;
    double trace = 0, squares = 0;
    for (Index j = 0; j < size; ++j) {
      float* terms = sums.start(j);
      for (Index i = 0; i < j; ++i) terms[i] = sums.terms(i)[j];
      trace += terms[j];
      squares += squared_length(sums.terms(j), size);
    }
    if (!std::isfinite(squares)) refuse("the second moments of a set overflow float32 arithmetic");
    if (trace == 0) return;
    const double ridge = kRidge * trace / static_cast<double>(size),
                 largest = std::sqrt(squares) + ridge;
    const Rows scaled = rows_in(work->first, size, size);
    for (Index i = 0; i < size; ++i) {
      const float* terms = sums.terms(i);
      for (Index j = 0; j < scaled.width; ++j)
        row(scaled, i)[j] = static_cast<float>(terms[j] * (1 / largest));
      row(scaled, i)[i] += static_cast<float>(ridge / largest);
    }
    const Rows root = square_root(scaled, ridge / largest, *work);
    const auto unit = static_cast<float>(std::sqrt(largest / count));
    for (Index i = 0; i < size; ++i) {
      float* terms = sums.start(i);
      terms[i] = unit * row(root, i)[i];
      for (Index j = i + 1; j < size; ++j) terms[j] = std::sqrt(2.0f) * unit * row(root, i)[j];
    }
  }

 private:
  std::shared_ptr<const PackedSubspace> subspace_;
};

}  // namespace

Encoder second_order_encoder(const Subspace& subspace, Pooling pooling) {
  if (pooling.ridge > 0) refuse("second-order pooling has no generalized max pooling");
  const Index size = subspace.packed->count;
  Layout layout;
  for (Index j = 0; j < size; ++j) layout.add({j, /*width=*/size - j, /*offset=*/j});
  return make_encoder(std::make_unique<SecondOrderCoding>(subspace.packed), std::move(layout),
                      pooling, defaults::kUnitLength);
}

}  // namespace fishercore
