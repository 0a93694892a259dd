// An encoder is a coder, a layout of its sums in the vector, and the pooling options.
#pragma once

#include "pooling/sums.hpp"

namespace fishercore {

/// One number of the vector: (mass / N - shift) * scale, with N = 1 unless the layout averages.
struct Scalar {
  double shift = 0;
  double scale = 1;
};

/// One block of the vector.
struct Block {
  Index owner;        ///< The component or atom.
  Index offset;       ///< Within the owner's terms.
  double scale;       ///< Before normalisation.
  double weight = 1;  ///< After `intra`.
};

struct Layout {
  std::vector<Scalar> scalars;  ///< They come first, one for each owner.
  std::vector<Block> blocks;
  bool average = false;
  double least_mass =
      std::numeric_limits<double>::lowest();  ///< Under `intra`, a block with less is only noise.
};

struct Encoder::Plan {
  std::unique_ptr<const Coder> coder;
  Layout layout;
  Pooling pooling;
};

Encoder make_encoder(std::unique_ptr<const Coder> coder, Layout layout, const Pooling& pooling);

/// What normalisation needs to know of a pooled set.
struct Pooled {
  const Sums& sums;
  double count;
  double factor;  ///< Multiplies the whole vector.
  Index number;
};

void normalise(const Encoder::Plan& plan, const Pooled& pooled, float* out, const Execution&);

/// Fills `sums` by generalized max pooling and returns the factor that they still need.
double generalized_max_pool(const SegmentedSet& set, const Encoder::Plan& plan, Sums& sums,
                            const Execution& execution);

}  // namespace fishercore
