// Dense SIFT with a flat window. The triangle filter is separable, and is evaluated only at the
// rows and columns that patches read: down each strip of columns first, then across.
#include <cmath>
#include <numeric>

#include "fishercore/sift.hpp"
#include "kernels/packed_matrix.hpp"
#include "runtime/checks.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

constexpr Index kOrientations = 8;

/// The Gaussian window, averaged over each of the 4 x 4 bins.
std::vector<float> bin_weights(Index bin_size) {
  const auto size = static_cast<double>(bin_size);
  double along[4] = {};
  for (int i = 0; i < 4; ++i) {
    for (Index offset = 1 - bin_size; offset < bin_size; ++offset) {
      const double away = (static_cast<double>(offset) - size * (i - 1.5)) / (2 * size);
      along[i] += std::exp(-away * away / 2) / (2 * size - 1);
    }
  }
  std::vector<float> weights(16);
  for (int bin = 0; bin < 16; ++bin)
    weights[bin] = static_cast<float>(along[bin / 4] * along[bin % 4]);
  return weights;
}

struct Planes {
  Buffer<float> strip, filtered;
};
struct Columns : Buffer<float> {};
struct Cells : Buffer<float> {};

/// Filters one strip downwards. Row x of `columns` gets the orientations of every lattice row.
void filter_strip(Matrix image, Index first, Index pitch, Index radius, Index lattice_rows,
                  Rows columns) {
  const kernels::Table& kernels = kernels::active();
  const Index lanes = kernels.lanes, floats = kOrientations * lanes;
  const Scratch<Planes> planes;
  float* strip = resized(planes->strip, image.rows * floats);
  float* filtered = resized(planes->filtered, lattice_rows * floats);
  kernels.orientation_strip(image, first, strip);
  for (Index y = 0; y < lattice_rows; ++y) {
    kernels.triangle_filter({strip, image.rows, floats, floats}, y * pitch, radius,
                            filtered + y * floats);
  }
  const Index present = std::min(lanes, image.columns - first);
  for (Index lane = 0; lane < present; ++lane) {
    std::fill_n(row(columns, first + lane) + columns.width - kernels::kPad, kernels::kPad, 0.0f);
  }
  kernels.transpose_rows({filtered, lattice_rows * kOrientations, present, lanes},
                         row(columns, first), columns.stride);
}

}  // namespace

Index sift_patches(Index pixels, const SiftSettings& settings) {
  if (settings.step < 1 || settings.bin_size < 1) refuse("step and bin_size must be at least 1");
  return pixels > 3 * settings.bin_size ? (pixels - 1 - 3 * settings.bin_size) / settings.step + 1
                                        : 0;
}

void dense_sift(Matrix image, const SiftSettings& settings, float* out,
                const Execution& execution) {
  const Index down = sift_patches(image.rows, settings),
              across = sift_patches(image.columns, settings);
  if (down == 0 || across == 0) return;
  check_values(image, "the image");
  const kernels::Table& kernels = kernels::active();

  // Every cell lies on a lattice of this pitch.
  const Index pitch = std::gcd(settings.step, settings.bin_size);
  const Index step = settings.step / pitch, bin = settings.bin_size / pitch;
  const Index lattice_rows = (down - 1) * step + 3 * bin + 1;
  const Index lattice_columns = (across - 1) * step + 3 * bin + 1;
  const Index work = image.rows * image.columns;

  const Scratch<Columns> column_buffer;
  const Rows columns = rows_in(*column_buffer, image.columns, lattice_rows * kOrientations);
  parallel_ranges(ceil_div(image.columns, kernels.lanes), work, execution,
                  [&](Index begin, Index end) {
                    for (Index strip = begin; strip < end; ++strip) {
                      filter_strip(image, strip * kernels.lanes, pitch, settings.bin_size,
                                   lattice_rows, columns);
                    }
                  });

  const Scratch<Cells> cell_buffer;
  const Rows cells = rows_in(*cell_buffer, lattice_columns, lattice_rows * kOrientations);
  parallel_ranges(lattice_columns, work, execution, [&](Index begin, Index end) {
    for (Index x = begin; x < end; ++x) {
      kernels.triangle_filter(read_only(columns), x * pitch, settings.bin_size, row(cells, x));
    }
  });

  const std::vector<float> weights = bin_weights(settings.bin_size);
  parallel_ranges(down, work, execution, [&](Index begin, Index end) {
    for (Index y = begin; y < end; ++y) {
      kernels.describe_patches(
          {cells.data + y * step * kOrientations, across, step * cells.stride, bin * kOrientations,
           bin * cells.stride, weights.data(), settings.root},
          out + y * across * kSiftWidth);
    }
  });
}

}  // namespace fishercore
