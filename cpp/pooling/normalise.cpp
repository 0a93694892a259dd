// Signed power, unit length for each block, unit length overall.
//
// The first pass takes the power of the raw sums. Every scale after that is one factor for each
// block, worked out in double and applied by the second pass.
#include <cmath>

#include "pooling/layout.hpp"
#include "runtime/checks.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

double raise(double size, double power) {
  return power == 0.5 ? std::sqrt(size) : power == 1 ? size : std::pow(size, power);
}

/// Whether float arithmetic on such a number is safe from both underflow and overflow.
bool is_moderate(double size) { return size > 1e-30 && size < 1e30; }

struct BlockSize {
  double length;  ///< Of what the first pass wrote.
  double factor;
};

BlockSize write_block(const Layout& layout, const Normalisation& steps, const Pooled& pooled,
                      const Block& block, double scale, float* out) {
  const Index width = block.width;
  const float* terms = pooled.sums.terms(block.owner);
  if (!terms || (steps.intra && pooled.sums.mass[block.owner] < layout.least_mass)) {
    std::fill_n(out, width, 0.0f);
    return {0, 0};
  }
  double squared = kernels::active().signed_power(terms + block.offset, width,
                                                  static_cast<float>(steps.power), out);
  if (!is_moderate(squared)) squared = squared_length(out, width);
  const double length = std::sqrt(squared);
  if (length == 0) return {0, 0};
  return {length,
          block.weight * (steps.intra ? 1 / length : raise(block.scale * scale, steps.power))};
}

void scale_block(float* values, Index count, double factor) {
  if (is_moderate(factor))
    return kernels::active().scale(values, count, static_cast<float>(factor));
  for (Index i = 0; i < count; ++i) values[i] = static_cast<float>(values[i] * factor);
}

}  // namespace

bool normalise(const Layout& layout, const Normalisation& steps, const Pooled& pooled, float* out,
               const Execution& execution) {
  const Index blocks = static_cast<Index>(layout.blocks.size());
  const auto scalars = static_cast<Index>(layout.scalars.size());
  if (pooled.count == 0) {
    std::fill_n(out, layout.size(), 0.0f);
    return false;
  }
  const double divisor = layout.average ? pooled.count : 1;

  float* block_out = out + scalars;
  Buffer<BlockSize> sizes(blocks);
  parallel_ranges(blocks, layout.block_floats(), execution, [&](Index begin, Index end) {
    for (Index b = begin; b < end; ++b) {
      sizes[b] = write_block(layout, steps, pooled, layout.blocks[b], pooled.factor / divisor,
                             block_out + layout.blocks[b].position);
    }
  });

  double squared = 0;
  Buffer<double> heads(scalars);
  for (Index k = 0; k < scalars; ++k) {
    const Scalar& scalar = layout.scalars[k];
    const double value = (pooled.sums.mass[k] / divisor - scalar.shift) * scalar.scale;
    heads[k] = std::copysign(raise(std::abs(value * pooled.factor), steps.power), value);
    squared += heads[k] * heads[k];
  }
  for (const BlockSize& size : sizes) {
    squared += (size.length * size.factor) * (size.length * size.factor);
  }
  const double overall = steps.l2 && squared > 0 ? 1 / std::sqrt(squared) : 1;
  if (!(std::sqrt(squared) * overall < std::numeric_limits<float>::max())) {
    refuse_set(pooled.number, "is too large: its vector overflows float32 arithmetic");
  }

  for (Index k = 0; k < scalars; ++k) out[k] = static_cast<float>(heads[k] * overall);
  parallel_ranges(blocks, layout.block_floats(), execution, [&](Index begin, Index end) {
    for (Index b = begin; b < end; ++b) {
      if (sizes[b].length == 0) continue;
      const Block& block = layout.blocks[b];
      scale_block(block_out + block.position, block.width, sizes[b].factor * overall);
    }
  });
  return squared > 0;
}

}  // namespace fishercore
