// The Cholesky factor of the Gram matrix of the atoms in use. Adding or dropping one of n atoms
// costs n^2, where a new factor would cost n^3.
#pragma once

#include <Eigen/Core>

#include "kernels/packed_matrix.hpp"

namespace fishercore {

class ActiveSet {
 public:
  void clear() { atoms_.clear(); }
  /// Comes to hold the atoms whose code is not zero.
  void follow(ConstRows gram, const float* code);
  const std::vector<std::int32_t>& atoms() const { return atoms_; }
  /// Multiplies by the inverse of their Gram matrix.
  void solve(Eigen::VectorXd& values) const;

 private:
  void add(ConstRows gram, std::int32_t atom);
  void drop(Index position);

  std::vector<std::int32_t> atoms_;
  std::vector<bool> held_;
  Eigen::MatrixXd lower_;  ///< The factor is its top left corner.
};

}  // namespace fishercore
