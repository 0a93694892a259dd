// Argument checks. Each throws std::invalid_argument.
#pragma once

#include <sstream>
#include <stdexcept>

#include "fishercore/views.hpp"

namespace fishercore {

/// No descriptor may be longer: sums of products of two such numbers must fit in a float.
constexpr double kMaxLength = 1e16;
/// Under this, squares underflow.
constexpr double kMinLength = 1e-15;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

/// Refuses an empty matrix, NaN, and magnitudes above `limit`.
void check_values(Matrix matrix, const char* name, double limit = kMaxLength);
void check_length(Matrix vector, const char* name, Index length, const char* one_for_each);
void check_non_negative(double value, const char* name);

}  // namespace fishercore
