// Products with a centred matrix of any size and element type, for linear models and PCA. The
// matrix is read in blocks of rows, so it may be a mapped file, and it is not checked for NaN.
#pragma once

#include "fishercore/execution.hpp"
#include "fishercore/views.hpp"

namespace fishercore {

/// (X - origin) W', with a row for each of X and a column for each row of W.
void row_products(const Descriptors& X, const float* origin, Matrix W, float* out,
                  const Execution& = {});
/// G (X - origin), where G has a column for each row of X.
void weighted_row_sums(const Descriptors& X, const float* origin, Matrix G, float* out,
                       const Execution& = {});

}  // namespace fishercore
