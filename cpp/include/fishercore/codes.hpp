// Results for each descriptor.
#pragma once

#include <vector>

#include "fishercore/execution.hpp"
#include "fishercore/models.hpp"

namespace fishercore {

/// Compressed sparse rows, with sorted indices and neither repeats nor zeros.
struct SparseCodes {
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> indices;
  std::vector<float> values;
};

/// Writes descriptors x components numbers. Posteriors under 1e-12 are zero.
void posteriors(const Gmm&, const Descriptors&, float* out, const Execution& = {});
SparseCodes top_posteriors(const Gmm&, const Descriptors&, Index top_k, const Execution& = {});
SparseCodes nearest_centers(const Codebook&, const Descriptors&, const Execution& = {});
SparseCodes sparse_codes(const Dictionary&, const Descriptors&, const Execution& = {});
/// The residual atoms are numbered after the discriminative ones.
SparseCodes sparse_codes(const HybridDictionary&, const Descriptors&, const Execution& = {});

/// The map x -> matrix (x - origin). `origin` has one row.
class Projection {
 public:
  Projection(Matrix matrix, Matrix origin) : subspace_(matrix, origin) {}
  Index size() const;
  /// Writes size() numbers for each descriptor.
  void apply(const Descriptors&, float* out, const Execution& = {}) const;

 private:
  Subspace subspace_;
};

}  // namespace fishercore
