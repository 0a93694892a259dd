// From sets of descriptors to vectors. docs/methods.md defines each encoder.
#pragma once

#include <memory>
#include <vector>

#include "fishercore/execution.hpp"
#include "fishercore/models.hpp"

namespace fishercore {

struct Pooling {
  double power = 0.5;  ///< First the signed power,
  bool intra = false;  ///< then unit length for each block,
  bool l2 = true;      ///< then unit length overall.
  double ridge = 0;    ///< Positive for generalized max pooling, zero for sums.
};

/// Sums over descriptors. Those of two pieces of a set add, element by element, to the whole's.
struct Statistics {
  double count = 0;           ///< Descriptors of positive weight.
  double weight = 0;          ///< Their total weight.
  double objective = 0;       ///< Mixtures: the log-likelihood, or -1/2 the squared distances.
  std::vector<double> mass;   ///< The sum of each component's or atom's codes.
  std::vector<double> terms;  ///< A row for each component or atom, padded with zeros.
};

/// A model with its options. It may be shared between threads. Descriptors that are not finite,
/// or that overflow, throw std::invalid_argument with the set and the row.
class Encoder {
 public:
  struct Plan;
  explicit Encoder(std::shared_ptr<const Plan> plan);

  Index width() const;  ///< Of a descriptor.
  Index size() const;   ///< Of a vector.

  /// Writes size() numbers for each set, one vector after another.
  void encode(const std::vector<Descriptors>& sets, float* out, const Execution& = {}) const;

  /// For a set that comes in pieces: add up their statistics, then finish. Sum pooling only.
  Statistics statistics(const Descriptors& piece, const Execution& = {}) const;
  void finish(const Statistics& total, float* out) const;

 private:
  std::shared_ptr<const Plan> plan_;
};

struct FisherParts {
  bool weights = false;
  bool means = true;
  bool variances = true;
};

struct HybridParts {
  bool discriminative = true;
  bool residual = true;
};

/// A `top_k` of zero keeps every posterior.
Encoder fisher_encoder(const Gmm&, Index top_k = 0, FisherParts = {}, Pooling = {});
Encoder vlad_encoder(const Codebook&, Pooling = {1, true});
/// A negative `beta` stands for codebook_beta().
Encoder bow_encoder(const Codebook&, Index top_k = 1, double beta = -1, Pooling = {});
Encoder scfvc_encoder(const Dictionary&, Pooling = {0.5, true});
Encoder hscfvc_encoder(const HybridDictionary&, HybridParts = {}, Pooling = {0.5, true});
Encoder supc_encoder(const SupervisedCoder&, Pooling = {});

/// One over the mean squared distance from a centre to the nearest other one.
double codebook_beta(const Codebook&);

}  // namespace fishercore
