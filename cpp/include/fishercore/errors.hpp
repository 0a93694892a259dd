// Bad arguments throw std::invalid_argument. A bad set throws this kind of it.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "fishercore/views.hpp"

namespace fishercore {

struct SetError : std::invalid_argument {
  SetError(Index set, std::optional<Index> row, std::string problem);

  Index set;  ///< Its `number`.
  std::optional<Index> row;
  std::string problem;  ///< Such as "holds NaN".
};

}  // namespace fishercore
