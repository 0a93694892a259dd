#include "pursuit/active_set.hpp"

#include <Eigen/Jacobi>

namespace fishercore {

void ActiveSet::follow(ConstRows gram, const float* code) {
  held_.assign(gram.width, false);
  for (auto position = static_cast<Index>(atoms_.size()); position-- > 0;) {
    held_[atoms_[position]] = true;
    if (code[atoms_[position]] == 0) drop(position);
  }
  for (std::int32_t atom = 0; atom < gram.width; ++atom) {
    if (code[atom] != 0 && !held_[atom]) add(gram, atom);
  }
}

void ActiveSet::solve(Eigen::VectorXd& values) const {
  const auto factor = lower_.topLeftCorner(values.size(), values.size());
  factor.triangularView<Eigen::Lower>().solveInPlace(values);
  factor.transpose().triangularView<Eigen::Upper>().solveInPlace(values);
}

void ActiveSet::add(ConstRows gram, std::int32_t atom) {
  const auto count = static_cast<Index>(atoms_.size());
  // Above the rounding of a singular Gram matrix, which grows with its size.
  const double ridge = 2e-6 + 3e-8 * static_cast<double>(count);
  if (lower_.rows() <= count) lower_.conservativeResize(2 * count + 6, 2 * count + 6);
  Eigen::VectorXd overlaps(count);
  for (Index i = 0; i < count; ++i) overlaps[i] = row(gram, atom)[atoms_[i]];
  lower_.topLeftCorner(count, count).triangularView<Eigen::Lower>().solveInPlace(overlaps);
  lower_.row(count).head(count) = overlaps;
  lower_(count, count) =
      std::sqrt(std::max(row(gram, atom)[atom] - overlaps.squaredNorm(), 0.0) + ridge);
  atoms_.push_back(atom);
}

void ActiveSet::drop(Index position) {
  atoms_.erase(atoms_.begin() + position);
  const auto count = static_cast<Index>(atoms_.size());
  for (Index j = 0; j <= count; ++j) {
    const Index first = std::max(position, j - 1);
    std::copy(&lower_(first, j) + 1, &lower_(count, j) + 1, &lower_(first, j));
  }
  // The rows that moved up stand out over the diagonal by one, which rotations remove.
  for (Index j = position; j < count; ++j) {
    Eigen::JacobiRotation<double> rotation;
    rotation.makeGivens(lower_(j, j), lower_(j, j + 1));
    lower_.middleRows(j, count - j).applyOnTheRight(j, j + 1, rotation);
  }
}

}  // namespace fishercore
