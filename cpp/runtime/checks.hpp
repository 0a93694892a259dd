// Argument checks. Each throws std::invalid_argument.
#pragma once

#include <sstream>
#include <stdexcept>

#include "fishercore/errors.hpp"

namespace fishercore {

/// No descriptor may be longer: sums of products of two such numbers must fit in a float.
constexpr double kMaxLength = 1e16;
/// Under this, squares underflow.
constexpr double kMinLength = 1e-15;

template <class... Parts>
std::string joined(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw std::invalid_argument(joined(parts...));
}

template <class... Parts>
[[noreturn]] void refuse_set(Index set, const Parts&... problem) {
  throw SetError(set, std::nullopt, joined(problem...));
}

/// The first value that is NaN or larger in size than `bound`, or null.
const float* first_beyond(const float* values, Index count, float bound);
/// Refuses an empty matrix, NaN, and magnitudes above `limit`.
void check_values(Matrix matrix, const char* name, double limit = kMaxLength);
void check_length(Matrix vector, const char* name, Index length, const char* one_for_each);
void check_non_negative(double value, const char* name);

}  // namespace fishercore
