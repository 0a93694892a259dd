// Dictionaries and supervised coders, ready for the kernels.
#pragma once

#include <optional>
#include <vector>

#include "kernels/rough_product.hpp"

namespace fishercore {

struct PackedAffine {
  Index count;
  Index width;
  PaddedMatrix weights;
  PackedMatrix product;  ///< With the bias.
  double max_length;     ///< Of a descriptor whose code cannot overflow.
};

/// The atoms of one stage of the pursuit. Each stage starts on a padded column.
struct Stage {
  Index first_column;
  Index atoms;
  int steps;
  double weight;
  float error_per_step = 0;  ///< Of the rough product, for the worst atom.
};

/// Atoms are divided by the root of their curvature, |b|^2 + lambda. A code in those units is
/// turned into the user's by `scales`.
struct PackedDictionary {
  Index width;
  Index columns;
  std::vector<Stage> stages;  ///< One, or the discriminative and the residual one.
  PaddedMatrix atoms;         ///< By column.
  PaddedMatrix gram;
  std::vector<double> scales;
  PackedMatrix product;  ///< With the atoms of every stage and then the coder, unpadded.
  std::optional<RoughProduct> rough;  ///< With the same atoms, where screening pays,
  PackedMatrix coder;                 ///< and then the coder alone.
  Buffer<float> pull;                 ///< lambda times the scale.
  Buffer<float> thresholds;           ///< Of the lasso; empty for matching pursuit.
  float lambda = 0;
  float focus = 0;
  double max_length;
  bool leaves_residual = true;

  bool is_hybrid() const { return stages.size() == 2; }
  Index atom_count() const { return stages[0].atoms + (is_hybrid() ? stages[1].atoms : 0); }
  Index steps() const { return stages[0].steps + (is_hybrid() ? stages[1].steps : 0); }
  /// The user's number for the atom in a column.
  Index atom_at(Index column) const {
    return column < stages[0].atoms ? column : column - padded(stages[0].atoms) + stages[0].atoms;
  }
};

}  // namespace fishercore
