#include "runtime/checks.hpp"

#include <algorithm>
#include <cmath>

namespace fishercore {

SetError::SetError(Index set, std::optional<Index> row, std::string problem)
    : std::invalid_argument(joined("set ", set, row ? joined(", row ", *row) : "", " ", problem)),
      set(set),
      row(row),
      problem(std::move(problem)) {}

const float* first_beyond(const float* values, Index count, float bound) {
  const auto is_beyond = [bound](float value) { return !(std::abs(value) <= bound); };
  // With no early exit, this loop is vectorised.
  int any = 0;
  for (Index i = 0; i < count; ++i) any |= is_beyond(values[i]);
  return any ? std::find_if(values, values + count, is_beyond) : nullptr;
}

void check_values(Matrix matrix, const char* name, double limit) {
  if (matrix.rows < 1 || matrix.columns < 1) refuse(name, " must not be empty");
  const float bound = static_cast<float>(limit);
  const float* bad = first_beyond(matrix.data, matrix.rows * matrix.columns, bound);
  if (!bad) return;
  const Index row = (bad - matrix.data) / matrix.columns;
  if (std::isnan(*bad)) refuse(name, " must be finite, but row ", row, " has NaN");
  refuse(name, " must be finite and at most ", limit, " in size, but row ", row, " has ", *bad);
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
