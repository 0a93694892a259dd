// Where the sums of a set go in its vector.
#pragma once

#include <limits>

#include "fishercore/encoder.hpp"
#include "pooling/sums.hpp"

namespace fishercore {

/// One number of the vector: (mass / N - shift) * scale, with N = 1 unless the layout averages.
struct Scalar {
  double shift = 0;
  double scale = 1;
};

/// A run of one owner's terms.
struct Block {
  Index owner;
  Index width;
  Index offset = 0;    ///< Within the owner's terms.
  double scale = 1;    ///< Before normalisation.
  double weight = 1;   ///< After `intra`.
  Index position = 0;  ///< Among the blocks' numbers in the vector; Layout::add sets it.
};

struct Layout {
  std::vector<Scalar> scalars;  ///< They come first, one for each owner.
  std::vector<Block> blocks;
  bool average = false;
  /// Under `intra`, a block whose owner has less is only noise.
  double least_mass = std::numeric_limits<double>::lowest();

  void add(Block block) {
    block.position = block_floats();
    blocks.push_back(block);
  }
  Index block_floats() const {
    return blocks.empty() ? 0 : blocks.back().position + blocks.back().width;
  }
  Index size() const { return static_cast<Index>(scalars.size()) + block_floats(); }
};

/// What normalisation needs to know of a pooled set.
struct Pooled {
  const Sums& sums;
  double count;   ///< Descriptors of positive weight.
  double factor;  ///< Multiplies the whole vector.
  Index number;   ///< What an error calls the set.
};

/// Writes layout.size() numbers, and returns whether any is not zero.
bool normalise(const Layout&, const Normalisation&, const Pooled&, float* out, const Execution&);

/// Pools the grouped segments of a whole set by generalized max pooling, into `sums` that have been
/// reset. Returns the factor that they still need.
double generalized_max_pool(const std::vector<Segment>& segments, const Owners&, const Layout&,
                            double ridge, double count, Sums& sums, const Execution&);

}  // namespace fishercore
