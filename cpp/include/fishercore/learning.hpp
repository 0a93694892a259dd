// The heavy steps of learning. The loops around them are in python/fishercore/learning.
#pragma once

#include "fishercore/encoder.hpp"

namespace fishercore {

/// Writes the descriptors as dense float rows, and refuses the ones that no encoder would take.
/// With a null `out` it only checks.
void read_descriptors(const Descriptors&, float* out, const Execution& = {});

/// Row k holds the sums of q z and of q z^2, in two halves. A `top_k` of zero keeps all q.
Statistics learning_statistics(const Gmm&, const Descriptors&, Index top_k, const Execution& = {});
/// Row k is the sum of x - c_k over the descriptors nearest to c_k.
Statistics learning_statistics(const Codebook&, const Descriptors&, const Execution& = {});
/// Row j is the sum of u_j [x, u].
Statistics learning_statistics(const Dictionary&, const Descriptors&, const Execution& = {});
Statistics learning_statistics(const HybridDictionary&, const Descriptors&, const Execution& = {});

/// With y = x - origin, row j is that of the sum of y y' from the diagonal on. The last row is the
/// sum of y.
Statistics centred_moments(const Descriptors&, const float* origin, const Execution& = {});

/// Writes each descriptor's code as a dense row.
void supervised_codes(const SupervisedCoder&, const Descriptors&, float* out,
                      const Execution& = {});
/// The gradient of a loss in the weights (`terms`) and the bias (`mass`) of the coder that gave
/// `codes`. Descriptor i belongs to the set set_of[i], and row s of `upstream` is the gradient in
/// set s's summed codes.
Statistics coder_gradient(Matrix codes, const Descriptors&, const std::int64_t* set_of,
                          Matrix upstream, const Execution& = {});
Index code_count(const SupervisedCoder&);

/// Sweeps of block coordinate descent on |X - U B|^2 with rows of B at most 1 long, given a row
/// [U'X, U'U] of `moments` for each. Unused atoms stay as they are. Those from `first_free` on are
/// then stretched to length 1, and their codes in `moments` shrunk to match.
void update_atoms(Matrix atoms, double* moments, int sweeps, Index first_free, float* out);

}  // namespace fishercore
