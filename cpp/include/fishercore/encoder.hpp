// From sets of descriptors to vectors. docs/methods.md defines each encoder.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "fishercore/execution.hpp"
#include "fishercore/models.hpp"

namespace fishercore {

/// The steps after pooling, in order.
struct Normalisation {
  double power;  ///< The signed power,
  bool intra;    ///< unit length for each block,
  bool l2;       ///< and unit length overall.
};

/// What is left unset keeps the encoder's own default.
struct Pooling {
  std::optional<double> power = {};
  std::optional<bool> intra = {};
  std::optional<bool> l2 = {};
  double ridge = 0;  ///< Positive for generalized max pooling, zero for sums.
};

/// Sums over descriptors. Those of two pieces of a set add to the whole's.
struct Statistics {
  double count = 0;           ///< Descriptors of positive weight.
  double weight = 0;          ///< Their total weight.
  double objective = 0;       ///< Mixtures: the log-likelihood, or -1/2 the squared distances.
  std::vector<double> mass;   ///< The sum of each component's or atom's codes.
  std::vector<double> terms;  ///< A row for each component or atom.
  bool mass_is_max = false;   ///< With max pooling, `mass` holds the largest codes instead.

  Statistics& operator+=(const Statistics& other);
};

/// Cuts an image into equal cells.
struct Grid {
  Index rows;
  Index columns;
};

/// A model with its options. It may be shared between threads. Descriptors that are not finite,
/// or that overflow, throw a SetError.
class Encoder {
 public:
  struct Plan;
  explicit Encoder(std::shared_ptr<const Plan> plan);

  Index width() const;  ///< Of a descriptor.
  Index size() const;   ///< Of a vector.

  /// Writes size() numbers for each set, one vector after another.
  void encode(const std::vector<Descriptors>& sets, float* out, const Execution& = {}) const;

  /// For a set that comes in pieces: add up their statistics, then finish. Not with a ridge.
  Statistics statistics(const Descriptors& piece, const Execution& = {}) const;
  void finish(const Statistics& total, float* out) const;

  /// The encoder that joins this one's vectors of every cell, grid by grid and row by row. With
  /// `l2`, the cells that are not empty share a length of one. Its sets need `places`.
  Encoder in_cells(std::vector<Grid> grids) const;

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
Encoder vlad_encoder(const Codebook&, Pooling = {});
/// A negative `beta` stands for codebook_beta().
Encoder bow_encoder(const Codebook&, Index top_k = 1, double beta = -1, Pooling = {});
/// The mean descriptor. The model only gives the width.
Encoder mean_encoder(const Gmm&, Pooling = {});
Encoder llc_encoder(const Codebook&, Index top_k, Pooling = {});
Encoder scfvc_encoder(const Dictionary&, Pooling = {});
Encoder hscfvc_encoder(const HybridDictionary&, HybridParts = {}, Pooling = {});
Encoder supc_encoder(const SupervisedCoder&, Pooling = {});
Encoder second_order_encoder(const Subspace&, Pooling = {});

/// Each encoder's defaults, in C++ and in Python.
namespace defaults {
constexpr Normalisation kFisher{0.5, false, true};
constexpr Normalisation kVlad{1, true, true};
constexpr Normalisation kHistogram{0.5, false, true};  ///< The bag of words and SupC.
constexpr Normalisation kSparseCoding{0.5, true, true};
constexpr Normalisation kUnitLength{1, false, true};  ///< The mean, LLC and second order.
}  // namespace defaults

/// One over the mean squared distance from a centre to the nearest other one.
double codebook_beta(const Codebook&);

}  // namespace fishercore
