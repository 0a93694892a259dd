// The sum of y y' over some rows, for second-order pooling and the PCA.
#pragma once

#include "pooling/sums.hpp"

namespace fishercore {

/// Adds row j of that sum to owner j, but only from the diagonal on: what lies before it is
/// incomplete. `weights` may be null.
void add_outer_products(ConstRows y, Index width, const float* weights, Upcoming upcoming,
                        Sums& sums);

}  // namespace fishercore
