// When the pursuit takes its slopes from a RoughProduct, and checks each step against its margin.
#pragma once

#include "kernels/table.hpp"

namespace fishercore {

/// Whether, on this processor, it saves more than checking so many steps costs.
inline bool screening_pays(Index width, Index atoms, Index steps, bool hybrid) {
  const bool fused = kernels::active().can_fuse_pairs(), avx2 = kernels::active().lanes == 8;
  // Measured: checking a step costs what so many atoms save, and a hybrid's two products cost more
  // than one.
  const Index least_atoms = (fused ? 11 : 16) * steps + (hybrid ? 30000 / width : 0);
  return (fused || avx2) && width >= 256 && atoms >= least_atoms;
}

/// The float product is quicker where it can skip zeros. Only the row itself decides, so that its
/// code does not depend on its company.
inline bool suits_screen(const float* row, float squared_length) {
  // The rounding does not scale up what is shorter.
  return squared_length > 1e-12f && kernels::active().count_zeros(row, 128) < 16;
}

}  // namespace fishercore
