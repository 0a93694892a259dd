#include "runtime/checks.hpp"

#include <cmath>

namespace fishercore {

SetError::SetError(Index set, std::optional<Index> row, std::string problem)
    : std::invalid_argument(joined("set ", set, row ? joined(", row ", *row) : "", " ", problem)),
      set(set),
      row(row),
      problem(std::move(problem)) {}

void check_values(Matrix matrix, const char* name, double limit) {
  if (matrix.rows < 1 || matrix.columns < 1) refuse(name, " must not be empty");
  const float bound = static_cast<float>(limit);
  for (Index i = 0; i < matrix.rows * matrix.columns; ++i) {
    const float value = matrix.data[i];
    if (std::abs(value) <= bound) continue;
    if (std::isnan(value))
      refuse(name, " must be finite, but row ", i / matrix.columns, " has NaN");
    refuse(name, " must be finite and at most ", limit, " in size, but row ", i / matrix.columns,
           " has ", value);
  }
}

void check_length(Matrix vector, const char* name, Index length, const char* one_for_each) {
  if (vector.rows != 1 || vector.columns != length) {
    refuse(name, " must have one number for each ", one_for_each, " (", length, "), not ",
           vector.rows * vector.columns);
  }
}

void check_non_negative(double value, const char* name) {
  if (!(value >= 0 && std::isfinite(value))) {
    refuse(name, " must be finite and not negative, not ", value);
  }
}

}  // namespace fishercore
