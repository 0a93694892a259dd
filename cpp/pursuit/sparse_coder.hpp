// Sparse codes over one dictionary or a hybrid pair, by matching pursuit or the lasso.
#pragma once

#include "pooling/segment.hpp"
#include "pursuit/packed_dictionary.hpp"

namespace fishercore {

/// Its codes are indexed by column, in the units of the scaled atoms.
class SparseCoder : public Coder {
 public:
  /// What is left in the segment's rows.
  enum class Rest { descriptor, residual };

  SparseCoder(std::shared_ptr<const PackedDictionary> dictionary, Rest rest);
  void code(Segment& segment) const override;

 protected:
  std::shared_ptr<const PackedDictionary> dictionary_;

 private:
  struct Tile;
  void find_slopes(Tile& tile, Rows rows, const float* squared_lengths) const;
  void pursue(Tile& tile, Index first, Segment& segment) const;
  void solve_lasso(Tile& tile, Index first, Segment& segment) const;
  void take_residuals(Tile& tile, Segment& segment) const;

  Rest rest_;
};

/// Refuses a model whose vectors would all be zero.
void require_residual(const PackedDictionary& dictionary);

}  // namespace fishercore
