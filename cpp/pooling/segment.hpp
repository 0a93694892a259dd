// A segment is a run of a set's descriptors, with their codes: what one thread pools at a time.
#pragma once

#include "kernels/packed_matrix.hpp"

namespace fishercore {

struct Segment {
  Index first = 0;  ///< Within the set.
  Rows rows{};      ///< The descriptors as padded floats. A coding may leave residuals here.
  Buffer<float> squared_lengths;
  Buffer<float> weights;  ///< Empty if the set has none.
  Buffer<Code> codes;     ///< Zeros are allowed, and so are repeats if the rows are in order.
  double objective = 0;
  Upcoming upcoming;  ///< What this thread will probably read next.

  /// The part of that to fetch during the work on `count` rows from `start` on.
  Upcoming upcoming_for(Index start, Index count) const {
    const Index row_bytes = upcoming.bytes / rows.count;
    return {upcoming.data + start * row_bytes, count * row_bytes};
  }

  /// Lists the codes block by block, without zeros.
  void group(Index blocks, bool times_weights);
  /// Sums the members that a row has in the same block.
  void merge_repeats();
  kernels::Groups groups() const {
    return {members.data(), starts.data(), static_cast<Index>(starts.size()) - 1};
  }

  Buffer<kernels::Member> members;
  Buffer<std::int32_t> starts;
  Buffer<float> storage;
};

/// What the codes of a segment are pooled into. Each component or atom owns a mass and some terms.
struct Owners {
  Index count;
  Index term_width;
  Index moments = 1;  ///< The terms of an owner: none, one, or the pair of a Gaussian.
  kernels::Terms terms{};
  bool needs_mass = true;    ///< Whether the sums of the codes themselves are used.
  bool mass_is_max = false;  ///< Max pooling: a mass is the largest code, or zero.

  Index floats() const { return moments * padded(term_width); }
};

}  // namespace fishercore
