// Assigns descriptors to the components of a mixture or the centres of a codebook.
#pragma once

#include "mixture/packed_mixture.hpp"
#include "pipeline/coding.hpp"

namespace fishercore {

class MixtureCoding : public Coding {
 public:
  /// Keeps the `top_k` best components (zero: all) and shares a descriptor among them by the
  /// softmax of sharpness * score. Shares under `least_share` are then dropped.
  MixtureCoding(std::shared_ptr<const PackedMixture> mixture, Index top_k, double least_share,
                double sharpness = 1);

  void code(Segment& segment) const override;
  void pool(Segment& segment, Sums& sums) const override;

  bool needs_objective = false;

 private:
  struct Tile;
  void code_screened(Segment& segment) const;
  void take_best(Tile& tile, Index first, Segment& segment) const;
  void share_among_best(Tile& tile, Index first, Segment& segment) const;
  void add_objective(const Tile& tile, Index first, Segment& segment) const;
  bool has_few_components() const;
  /// Scores every component, which leaves the shares already listed block by block.
  void group_few(Segment& segment) const;
  void select(Tile& tile, Index first, Index count) const;
  void emit(const Tile& tile, Index first, Segment& segment) const;

  std::shared_ptr<const PackedMixture> mixture_;
  kernels::Selection selection_;
  float least_share_;
};

}  // namespace fishercore
