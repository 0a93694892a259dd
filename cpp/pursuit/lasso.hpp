// The lasso on a Gram matrix, for one descriptor at a time.
#pragma once

#include "pursuit/active_set.hpp"
#include "pursuit/packed_dictionary.hpp"

namespace fishercore {

class Lasso {
 public:
  /// Fills the Gram matrix from sums in double: long codes magnify its rounding.
  static void find_gram(PackedDictionary& dictionary);
  /// Returns the code, by column. It stops when no step gains more than `least_gain`.
  const float* solve(const PackedDictionary& dictionary, const float* slopes, float least_gain);

 private:
  /// Moves towards the minimum for the present signs, but stops where a coefficient reaches zero.
  bool step_drops_an_atom(ConstRows gram);

  /// The slopes less their thresholds, the slopes plus their thresholds, and the code. Slopes
  /// converge on their thresholds, so only the differences keep their precision.
  Rows state_{};
  Buffer<float> storage_;
  ActiveSet active_;
  std::vector<Code> moves_;
};

}  // namespace fishercore
