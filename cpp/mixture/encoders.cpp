// The Fisher vector (Perronnin, Sanchez and Mensink, "Improving the Fisher Kernel for Large-Scale
// Image Classification"), VLAD and the bag of words. With q a posterior and z = (x - mean) / sigma:
//     weights    A = (sum q / N - w) / sqrt(w)
//     means      U = sum q z / (N sqrt(w))
//     variances  V = sum q (z^2 - 1) / (N sqrt(2 w))
#include <cmath>

#include "fishercore/learning.hpp"
#include "mixture/assignment.hpp"
#include "pooling/codes.hpp"
#include "pooling/plan.hpp"

namespace fishercore {
namespace {

/// Part of the definition of the Fisher vector, as in VLFeat.
constexpr double kLeastPosterior = 1e-6;

}  // namespace

Encoder fisher_encoder(const Gmm& gmm, Index top_k, FisherParts parts, Pooling pooling) {
  const PackedMixture& mixture = *gmm.packed;
  const Index count = mixture.count;
  Layout layout{{}, std::vector<Block>(count * (parts.means + parts.variances)), true, 1e-3};
  for (Index k = 0; k < count; ++k) {
    const double weight = mixture.weights[k], scale = weight > 0 ? 1 / std::sqrt(weight) : 0;
    if (parts.weights) layout.scalars.push_back({weight, scale});
    if (parts.means) layout.blocks[k] = {k, 0, scale};
    if (parts.variances) {
      layout.blocks[parts.means * count + k] = {k, padded(mixture.width), scale * std::sqrt(0.5)};
    }
  }
  return make_encoder(std::make_unique<MixtureCoder>(gmm.packed, top_k, kLeastPosterior),
                      std::move(layout), pooling);
}

Encoder vlad_encoder(const Codebook& codebook, Pooling pooling) {
  auto coder = std::make_unique<MixtureCoder>(codebook.packed, 1, 0);
  coder->needs_mass = false;
  Layout layout;
  for (Index k = 0; k < coder->blocks; ++k) layout.blocks.push_back({k, 0, 1});
  return make_encoder(std::move(coder), std::move(layout), pooling);
}

Encoder bow_encoder(const Codebook& codebook, Index top_k, double beta, Pooling pooling) {
  if (beta < 0) beta = top_k == 1 ? 1 : codebook_beta(codebook);
  check_non_negative(beta, "beta");
  // A score is minus half the squared distance.
  auto coder = std::make_unique<MixtureCoder>(codebook.packed, top_k, 0, 2 * beta);
  coder->moments = 0;
  Layout layout{std::vector<Scalar>(coder->blocks), {}, true};
  return make_encoder(std::move(coder), std::move(layout), pooling);
}

double codebook_beta(const Codebook& codebook) {
  const PackedMixture& mixture = *codebook.packed;
  if (const double known = mixture.beta->load(); known > 0) return known;
  const ConstRows centers = mixture.means.rows();
  const Descriptors set{centers.data, centers.count, mixture.width,
                        centers.stride * Index{sizeof(float)}};
  // A centre's two nearest are itself and its neighbour.
  const SparseCodes pairs = collect_codes(set, MixtureCoder(codebook.packed, 2, 0, 0), {});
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
  const MixtureCoder coder(gmm.packed, 0, 1e-12);
  for_each_segment(set, coder, execution, [&](Segment& segment) {
    float* table = out + segment.first * coder.blocks;
    std::fill_n(table, segment.rows.count * coder.blocks, 0.0f);
    for (const Code& code : segment.codes) table[code.row * coder.blocks + code.index] = code.value;
  });
}

SparseCodes top_posteriors(const Gmm& gmm, const Descriptors& set, Index top_k,
                           const Execution& execution) {
  return collect_codes(set, MixtureCoder(gmm.packed, top_k, 0), execution);
}

SparseCodes nearest_centers(const Codebook& codebook, const Descriptors& set,
                            const Execution& execution) {
  return collect_codes(set, MixtureCoder(codebook.packed, 1, 0), execution);
}

Statistics learning_statistics(const Gmm& gmm, const Descriptors& set, Index top_k,
                               const Execution& execution) {
  MixtureCoder coder(gmm.packed, top_k, kLeastPosterior);
  coder.terms.shift = 0;
  coder.needs_objective = true;
  return statistics_of(set, coder, execution);
}

Statistics learning_statistics(const Codebook& codebook, const Descriptors& set,
                               const Execution& execution) {
  MixtureCoder coder(codebook.packed, 1, 0);
  coder.needs_objective = true;
  return statistics_of(set, coder, execution);
}

}  // namespace fishercore
