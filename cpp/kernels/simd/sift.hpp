// The three steps of dense SIFT: orientation planes, the triangle filter, and patches.
#pragma once

#include "kernels/simd/lanes.hpp"

namespace fishercore::kernels {
namespace {

constexpr int kOrientations = 8;

/// kLanes pixels of a row from `column` on, repeating the border.
inline Vec load_pixels(const float* pixels, Index column, Index width) {
  if (column >= 0 && column + kLanes <= width) return load(pixels + column);
  float clamped[kLanes];
  for (Index i = 0; i < kLanes; ++i) clamped[i] = pixels[larger(0, smaller(column + i, width - 1))];
  return load(clamped);
}

/// atan2(down, right) in eighths of a turn, from 0 to 8.
inline Vec eighths(Vec down, Vec right) {
  const Vec rise = xsimd::abs(down), run = xsimd::abs(right);
  const Vec ratio = xsimd::min(rise, run) / xsimd::max(xsimd::max(rise, run), Vec(1e-30f));
  // Abramowitz and Stegun, Handbook of Mathematical Functions, 4.4.49.
  constexpr float kSeries[] = {-0.0161657367f, 0.0429096138f, -0.0752896400f, 0.1065626393f,
                               -0.1420889944f, 0.1999355085f, -0.3333314528f, 1.0f};
  Vec series(0.0028662257f);
  for (const float coefficient : kSeries)
    series = xsimd::fma(series, ratio * ratio, Vec(coefficient));
  Vec angle = series * ratio * 1.27323954f;
  angle = xsimd::select(rise > run, 2.0f - angle, angle);
  angle = xsimd::select(right < Vec(0.0f), 4.0f - angle, angle);
  return xsimd::select(down < Vec(0.0f), 8.0f - angle, angle);
}

/// For kLanes columns of every image row, writes one vector for each orientation.
void orientation_strip(Matrix image, Index column, float* planes) {
  const Index width = image.columns;
  const Vec columns = lane_numbers() + float(column);
  const Mask border = (columns == Vec(0.0f)) | (columns == Vec(float(width - 1)));
  const Vec across = xsimd::select(border, Vec(1.0f), Vec(0.5f));
  for (Index y = 0; y < image.rows; ++y) {
    const Index above = larger(y - 1, 0), below = smaller(y + 1, image.rows - 1);
    const auto pixels = [&](Index at, Index x) {
      return load_pixels(image.data + at * width, x, width);
    };
    const Vec right = (pixels(y, column + 1) - pixels(y, column - 1)) * across;
    const Vec down =
        (pixels(below, column) - pixels(above, column)) * (below - above == 2 ? 0.5f : 1.0f);
    const Vec magnitude = xsimd::sqrt(xsimd::fma(right, right, down * down));
    const Vec angle = eighths(down, right);
    for (int o = 0; o < kOrientations; ++o, planes += kLanes) {
      const Vec away = o == 0 ? xsimd::min(angle, 8.0f - angle) : xsimd::abs(angle - float(o));
      store(planes, magnitude * xsimd::max(1.0f - away, Vec(0.0f)));
    }
  }
}

/// Sums the rows around `center` with weights 1 - |offset| / radius, repeating the border.
void triangle_filter(ConstRows rows, Index center, Index radius, float* out) {
  const float slope = 1.0f / float(radius);
  in_groups<8, kLanes>(0, rows.width, [&](auto vectors, Index column) {
    constexpr int N = decltype(vectors)::value;
    Vec sums[N];
    for (int v = 0; v < N; ++v) sums[v] = Vec(0.0f);
    for (Index offset = 1 - radius; offset < radius; ++offset) {
      const float* x = row(rows, larger(0, smaller(center + offset, rows.count - 1))) + column;
      const Vec weight(float(radius - larger(offset, -offset)) * slope);
      for (int v = 0; v < N; ++v) sums[v] = xsimd::fma(weight, load(x + v * kLanes), sums[v]);
    }
    for (int v = 0; v < N; ++v) store(out + column + v * kLanes, sums[v]);
  });
}

/// Scales one descriptor to unit length, clips it at 0.2 and scales it again.
inline void normalise_patch(const float* raw, bool root, float* out) {
  constexpr Index kWidth = 16 * kOrientations;
  constexpr float kFlat = 1e-6f;  // A squared length in gray levels, above the noise of resizing.
  const float squared_length = sum_of_squares(kWidth, [&](Index j) { return load(raw + j); });
  const Vec ceiling = xsimd::sqrt(Vec(squared_length)) * 0.2f;
  const auto clipped = [&](Index j) {
    const Vec value = xsimd::min(load(raw + j), ceiling);
    return root ? xsimd::sqrt(value) : value;
  };
  const Vec factor =
      squared_length > kFlat ? 1.0f / xsimd::sqrt(Vec(sum_of_squares(kWidth, clipped))) : Vec(0.0f);
  for (Index j = 0; j < kWidth; j += kLanes) store(out + j, clipped(j) * factor);
}

void describe_patches(const Patches& patches, float* out) {
  constexpr Index kWidth = 16 * kOrientations;
  // All the patches are gathered first: a wide load would stall on the narrow stores before it.
  for (Index patch = 0; patch < patches.count; ++patch) {
    for (Index bin = 0; bin < 16; ++bin) {
      const float* cell = patches.cells + patch * patches.patch_stride +
                          bin / 4 * patches.bin_row_stride + bin % 4 * patches.bin_column_stride;
      float weighted[kOrientations];
      for (int o = 0; o < kOrientations; ++o) weighted[o] = cell[o] * patches.bin_weights[bin];
      std::memcpy(out + patch * kWidth + bin * kOrientations, weighted, sizeof weighted);
    }
  }
  for (Index patch = 0; patch < patches.count; ++patch) {
    normalise_patch(out + patch * kWidth, patches.root, out + patch * kWidth);
  }
}

}  // namespace
}  // namespace fishercore::kernels
