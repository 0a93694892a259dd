// A subspace, ready for the kernels.
#pragma once

#include "kernels/packed_matrix.hpp"

namespace fishercore {

struct PackedSubspace {
  Index width;
  Index count;
  PackedMatrix axes;
  PaddedMatrix origin;

  /// Writes the coordinates of `rows`, which it leaves centred.
  void project(Rows rows, Rows out) const {
    kernels::active().center_rows(rows, origin[0]);
    axes.multiply(rows, out);
  }
};

}  // namespace fishercore
