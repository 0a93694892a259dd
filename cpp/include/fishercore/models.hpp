// Models check and copy their arrays, and pack them for the kernels once. They never change, are
// cheap to copy and may be shared between threads. Bad arguments throw std::invalid_argument.
#pragma once

#include <memory>

#include "fishercore/views.hpp"

namespace fishercore {

struct PackedMixture;
struct PackedDictionary;
struct PackedAffine;
struct PackedSubspace;

/// A Gaussian mixture with diagonal covariances. `weights` has one row.
struct Gmm {
  Gmm(Matrix weights, Matrix means, Matrix variances);
  Index components() const;
  std::shared_ptr<const PackedMixture> packed;
};

struct Codebook {
  explicit Codebook(Matrix centers);
  std::shared_ptr<const PackedMixture> packed;
};

/// Atoms for `k` steps of matching pursuit or, if `l1` is positive, for the lasso.
struct Dictionary {
  explicit Dictionary(Matrix atoms, int k = 20, double l1 = 0);
  std::shared_ptr<const PackedDictionary> packed;
};

/// The code max(0, weights x + bias). `bias` has one row.
struct SupervisedCoder {
  SupervisedCoder(Matrix weights, Matrix bias);
  std::shared_ptr<const PackedAffine> packed;
};

struct HybridSettings {
  int k1 = 20;                   ///< Steps on the discriminative atoms.
  int k2 = 10;                   ///< Steps on the residual atoms.
  double lam = 0.5;              ///< The pull of the discriminative code to the supervised one.
  double residual_weight = 1;    ///< Multiplies the residual blocks before the overall length.
  double l1_discriminative = 0;  ///< Positive penalties replace the pursuit by the lasso.
  double l1_residual = 0;
  double focus = 0;  ///< A descriptor x with the supervised code c counts min(1, |c| / |x|)^focus.
};

struct HybridDictionary {
  HybridDictionary(Matrix discriminative, Matrix residual, const SupervisedCoder& coder,
                   const HybridSettings& settings = {});
  std::shared_ptr<const PackedDictionary> packed;
};

/// The coordinates axes (x - origin). `origin` has one row.
struct Subspace {
  Subspace(Matrix axes, Matrix origin);
  std::shared_ptr<const PackedSubspace> packed;
};

}  // namespace fishercore
