// Sparse codes over one dictionary or a hybrid pair, by matching pursuit or the lasso.
#pragma once

#include "pipeline/coding.hpp"
#include "pursuit/packed_dictionary.hpp"

namespace fishercore {

/// Its codes are indexed by column, in the units of the scaled atoms.
class SparseCoding : public Coding {
 public:
  /// What is left in the segment's rows.
  enum class Leaves { descriptors, residuals };

  SparseCoding(std::shared_ptr<const PackedDictionary> dictionary, Leaves leaves);
  void code(Segment& segment) const override;

 protected:
  std::shared_ptr<const PackedDictionary> dictionary_;

 private:
  struct Tile;
  void find_slopes(Tile& tile, Rows rows, const float* squared_lengths) const;
  void pursue(Tile& tile, Index first, Segment& segment) const;
  void solve_lasso(Tile& tile, Index first, Segment& segment) const;
  void take_residuals(Tile& tile, Segment& segment) const;

  Leaves leaves_;
};

/// Refuses a model whose vectors would all be zero.
void require_residual(const PackedDictionary& dictionary);

}  // namespace fishercore
