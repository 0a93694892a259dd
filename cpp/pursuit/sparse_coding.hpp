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
  bool may_screen_ = true;

 private:
  struct Tile;
  /// Rows that are all screened, or all not.
  void code_rows(Tile& tile, Index begin, Index end, Segment& segment) const;
  void find_slopes(Tile& tile, const Segment& segment) const;
  void pursue(Tile& tile, Segment& segment) const;
  /// Runs every stage on some rows of the tile.
  void take_steps(Tile& tile, Index first, Index most, kernels::StepLists out) const;
  void solve_lasso(Tile& tile, Segment& segment) const;
  void drop_noise(Tile& tile, Segment& segment) const;

  Leaves leaves_;
};

/// Refuses a model whose vectors would all be zero.
void require_residual(const PackedDictionary& dictionary);

}  // namespace fishercore
