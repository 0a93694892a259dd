// The Fisher vector (Perronnin, Sanchez and Mensink, "Improving the Fisher Kernel for Large-Scale
// Image Classification"), VLAD, the bag of words and LLC.
// With q a posterior and z = (x - mean) / sigma:
//     weights    A = (sum q / N - w) / sqrt(w)
//     means      U = sum q z / (N sqrt(w))
//     variances  V = sum q (z^2 - 1) / (N sqrt(2 w))
#include <cmath>

#include "fishercore/learning.hpp"
#include "mixture/assignment.hpp"
#include "pipeline/codes.hpp"
#include "pipeline/plan.hpp"

namespace fishercore {
namespace {

/// Part of the definition of the Fisher vector, as in VLFeat.
constexpr double kLeastPosterior = 1e-6;

/// Wang, Yang, Yu, Lv, Huang and Gong, "Locality-constrained Linear Coding for Image
/// Classification". With B the nearest centres and C = (B - x)(B - x)', the code solves
/// (C + 1e-4 trace(C) I) u = 1, and is scaled to sum to one.
class LocalCoding : public Coding {
 public:
  LocalCoding(std::shared_ptr<const PackedMixture> codebook, Index top_k)
      : Coding(codebook->width, codebook->count),
        nearest_(codebook, top_k, 0, /*sharpness=*/0),
        centers_(codebook->means.rows()),
        top_k_(std::min(top_k, codebook->count)) {
    if (top_k < 1 || top_k > kMostNeighbours) {
      refuse("top_k must be from 1 to ", kMostNeighbours, ", not ", top_k);
    }
    owners.moments = 0;
    owners.mass_is_max = true;
  }

  void code(Segment& segment) const override {
    nearest_.code(segment);
    std::vector<std::int32_t> chosen(segment.rows.count * top_k_), found(segment.rows.count);
    for (const Code& code : segment.codes) {
      if (found[code.row] < top_k_) chosen[code.row * top_k_ + found[code.row]++] = code.index;
    }
    segment.codes.clear();
    for (std::int32_t i = 0; i < segment.rows.count; ++i) {
      float products[kMostNeighbours * (kMostNeighbours + 1) / 2];
      double code[kMostNeighbours];
      const std::int32_t* own = &chosen[i * top_k_];
      kernels::active().local_products(row(segment.rows, i), centers_, own, found[i], products);
      const double total = solve(products, found[i], code);
      for (Index a = 0; a < found[i]; ++a) {
        segment.codes.push_back({i, own[a], static_cast<float>(code[a] / total)});
      }
    }
  }

 private:
  static constexpr Index kMostNeighbours = 32;

  /// Gaussian elimination on the lower triangle. Returns the sum of the solution.
  static double solve(const float* triangle, Index count, double* code) {
    double system[kMostNeighbours][kMostNeighbours], trace = 0, total = 0;
    for (Index a = 0; a < count; ++a) {
      for (Index b = 0; b <= a; ++b) system[a][b] = *triangle++;
      trace += system[a][a];
      code[a] = 1;
    }
    const double ridge = trace > 0 ? 1e-4 * trace : 1;
    for (Index a = 0; a < count; ++a) {
      system[a][a] = 1 / (system[a][a] + ridge);
      for (Index b = a + 1; b < count; ++b) {
        const double ratio = system[b][a] * system[a][a];
        for (Index c = a + 1; c <= b; ++c) system[b][c] -= ratio * system[c][a];
        code[b] -= ratio * code[a];
      }
    }
    for (Index a = count - 1; a >= 0; --a) {
      for (Index b = a + 1; b < count; ++b) code[a] -= system[b][a] * code[b];
      total += code[a] *= system[a][a];
    }
    return total;
  }

  MixtureCoding nearest_;
  ConstRows centers_;
  Index top_k_;
};

/// Every descriptor goes whole to one owner, so nothing is scored.
class MeanCoding : public Coding {
 public:
  explicit MeanCoding(Index width) : Coding(width, 1) { owners.needs_mass = false; }

  void code(Segment& segment) const override {
    Code* codes = resized(segment.codes, segment.rows.count);
    for (std::int32_t i = 0; i < segment.rows.count; ++i) codes[i] = {i, 0, 1};
  }
};

}  // namespace

Encoder fisher_encoder(const Gmm& gmm, Index top_k, FisherParts parts, Pooling pooling) {
  const PackedMixture& mixture = *gmm.packed;
  Layout layout;
  layout.average = true;
  layout.least_mass = 1e-3;
  std::vector<double> scales;
  for (const double weight : mixture.weights) {
    scales.push_back(weight > 0 ? 1 / std::sqrt(weight) : 0);
    if (parts.weights) layout.scalars.push_back({weight, scales.back()});
  }
  for (Index k = 0; parts.means && k < mixture.count; ++k) {
    layout.add({k, mixture.width, /*offset=*/0, scales[k]});
  }
  for (Index k = 0; parts.variances && k < mixture.count; ++k) {
    layout.add({k, mixture.width, /*offset=*/padded(mixture.width), scales[k] * std::sqrt(0.5)});
  }
  auto coding = std::make_unique<MixtureCoding>(gmm.packed, top_k, kLeastPosterior);
  coding->owners.needs_mass = parts.weights || pooling.intra.value_or(defaults::kFisher.intra);
  return make_encoder(std::move(coding), std::move(layout), pooling, defaults::kFisher);
}

Encoder vlad_encoder(const Codebook& codebook, Pooling pooling) {
  auto coding = std::make_unique<MixtureCoding>(codebook.packed, 1, 0);
  coding->owners.needs_mass = false;
  Layout layout;
  for (Index k = 0; k < coding->owners.count; ++k) layout.add({k, coding->width});
  return make_encoder(std::move(coding), std::move(layout), pooling, defaults::kVlad);
}

Encoder bow_encoder(const Codebook& codebook, Index top_k, double beta, Pooling pooling) {
  if (beta < 0) beta = top_k == 1 ? 1 : codebook_beta(codebook);
  check_non_negative(beta, "beta");
  // A score is minus half the squared distance.
  auto coding = std::make_unique<MixtureCoding>(codebook.packed, top_k, 0, 2 * beta);
  coding->owners.moments = 0;
  Layout layout;
  layout.scalars.resize(coding->owners.count);
  layout.average = true;
  return make_encoder(std::move(coding), std::move(layout), pooling, defaults::kHistogram);
}

Encoder mean_encoder(const Gmm& gmm, Pooling pooling) {
  Layout layout;
  layout.add({0, gmm.packed->width});
  layout.average = true;
  return make_encoder(std::make_unique<MeanCoding>(gmm.packed->width), std::move(layout), pooling,
                      defaults::kUnitLength);
}

Encoder llc_encoder(const Codebook& codebook, Index top_k, Pooling pooling) {
  Layout layout;
  layout.scalars.resize(codebook.packed->count);
  return make_encoder(std::make_unique<LocalCoding>(codebook.packed, top_k), std::move(layout),
                      pooling, defaults::kUnitLength);
}

double codebook_beta(const Codebook& codebook) {
  const PackedMixture& mixture = *codebook.packed;
  if (const double known = mixture.beta->load(); known > 0) return known;
  const ConstRows centers = mixture.means.rows();
  const Descriptors set{centers.data, centers.count, mixture.width,
                        centers.stride * Index{sizeof(float)}};
  // A centre's two nearest are itself and its neighbour.
  const SparseCodes pairs =
      collect_codes(set, MixtureCoding(codebook.packed, 2, 0, 0), Execution{1});
  double total = 0;
  for (Index k = 0; k < centers.count; ++k) {
    for (std::int64_t at = pairs.starts[k]; at < pairs.starts[k + 1]; ++at) {
      for (Index j = 0; j < mixture.width; ++j) {
        const double difference = double{row(centers, k)[j]} - row(centers, pairs.indices[at])[j];
        total += difference * difference;
      }
    }
  }
  return *mixture.beta = total > 0 ? static_cast<double>(centers.count) / total : 1;
}

void posteriors(const Gmm& gmm, const Descriptors& set, float* out, const Execution& execution) {
  const MixtureCoding coding(gmm.packed, 0, 1e-12);
  for_each_segment(set, coding, execution, [&](Segment& segment) {
    float* table = out + segment.first * coding.owners.count;
    std::fill_n(table, segment.rows.count * coding.owners.count, 0.0f);
    for (const Code& code : segment.codes)
      table[code.row * coding.owners.count + code.index] = code.value;
  });
}

SparseCodes top_posteriors(const Gmm& gmm, const Descriptors& set, Index top_k,
                           const Execution& execution) {
  return collect_codes(set, MixtureCoding(gmm.packed, top_k, 0), execution);
}

SparseCodes nearest_centers(const Codebook& codebook, const Descriptors& set,
                            const Execution& execution) {
  return collect_codes(set, MixtureCoding(codebook.packed, 1, 0), execution);
}

Statistics learning_statistics(const Gmm& gmm, const Descriptors& set, Index top_k,
                               const Execution& execution) {
  MixtureCoding coding(gmm.packed, top_k, kLeastPosterior);
  coding.owners.terms.shift = 0;
  coding.needs_objective = true;
  return statistics_of(set, coding, execution);
}

Statistics learning_statistics(const Codebook& codebook, const Descriptors& set,
                               const Execution& execution) {
  MixtureCoding coding(codebook.packed, 1, 0);
  coding.needs_objective = true;
  return statistics_of(set, coding, execution);
}

}  // namespace fishercore
