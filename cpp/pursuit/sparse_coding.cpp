#include "pursuit/sparse_coding.hpp"

#include <cmath>

#include "pursuit/lasso.hpp"

namespace fishercore {

struct SparseCoding::Tile {
  Rows slopes;
  float least_gains[kernels::kMaxTile];
  Buffer<std::int32_t> starts;  ///< Of each row's codes, for the whole segment.
  Buffer<float> emphasis;       ///< Of each row of the segment, if the dictionary has a focus.
  Buffer<float> products, guided, scratch;
  Buffer<Code> first_stage;
  Lasso lasso;
};

SparseCoding::SparseCoding(std::shared_ptr<const PackedDictionary> dictionary, Leaves leaves)
    : Coding(dictionary->width, dictionary->columns),
      dictionary_(std::move(dictionary)),
      leaves_(leaves) {
  max_length = dictionary_->max_length;
  min_length = kMinLength;
  owners.needs_mass = false;
}

void SparseCoding::code(Segment& segment) const {
  const Scratch<Tile> tile;
  const Index tile_rows = dictionary_->product.tile_rows();
  tile->starts.assign(1, 0);
  tile->emphasis.clear();
  for (Index first = 0; first < segment.rows.count; first += tile_rows) {
    find_slopes(*tile, slice(segment.rows, first, tile_rows), &segment.squared_lengths[first]);
    if (dictionary_->thresholds.empty()) {
      pursue(*tile, first, segment);
    } else {
      solve_lasso(*tile, first, segment);
    }
  }
  if (leaves_ == Leaves::descriptors) return;
  take_residuals(*tile, segment);
  if (dictionary_->focus == 0) return;
  for (Code& code : segment.codes) code.value *= tile->emphasis[code.row];
}

void SparseCoding::find_slopes(Tile& tile, Rows rows, const float* squared_lengths) const {
  const PackedDictionary& dictionary = *dictionary_;
  const Rows products = rows_in(tile.products, rows.count, dictionary.product.columns());
  dictionary.product.multiply(rows, products);
  tile.slopes = products;
  float squared_codes[kernels::kMaxTile] = {};
  if (dictionary.is_hybrid()) {
    const Stage &first = dictionary.stages[0], &second = dictionary.stages[1];
    tile.slopes = rows_in(tile.guided, rows.count, dictionary.columns);
    kernels::active().guide_slopes(
        products, {first.atoms, second.atoms, second.first_column, dictionary.pull.data()},
        tile.slopes, squared_codes);
  }
  for (Index i = 0; i < rows.count; ++i) {
    tile.least_gains[i] =
        1e-12f * squared_lengths[i] + 1e-12f * dictionary.lambda * squared_codes[i];
    if (dictionary.focus == 0) continue;
    const float squared_ratio = squared_lengths[i] > 0 ? squared_codes[i] / squared_lengths[i] : 0;
    tile.emphasis.push_back(std::pow(std::min(squared_ratio, 1.0f), dictionary.focus / 2));
  }
}

void SparseCoding::pursue(Tile& tile, Index first, Segment& segment) const {
  const PackedDictionary& dictionary = *dictionary_;
  const ConstRows gram = dictionary.gram.rows();
  const Index count = tile.slopes.count, steps = dictionary.steps();
  Code* const codes = resized(segment.codes, (first + count) * steps) + first * steps;
  for (Index i = 1; i <= count; ++i) {
    tile.starts.push_back(static_cast<std::int32_t>((first + i) * steps));
  }
  Index steps_taken = 0;
  for (const Stage& stage : dictionary.stages) {
    const Index column = stage.first_column, columns = padded(stage.atoms);
    const Rows slopes{tile.slopes.data + column, count, columns, tile.slopes.stride};
    if (steps_taken > 0) {
      // These slopes have yet to see the steps of the first stage.
      std::int32_t starts[kernels::kMaxTile + 1];
      for (Index i = 0; i <= count; ++i) starts[i] = static_cast<std::int32_t>(i * steps_taken);
      Code* earlier = resized(tile.first_stage, count * steps_taken);
      for (Index i = 0; i < count; ++i)
        std::copy_n(codes + i * steps, steps_taken, earlier + starts[i]);
      kernels::active().subtract_rows(slopes, earlier, starts,
                                      {gram.data + column, gram.count, columns, gram.stride});
    }
    const ConstRows own{row(gram, column) + column, columns, columns, gram.stride};
    kernels::active().pursue({own, stage.steps, static_cast<std::int32_t>(column)}, slopes,
                             tile.least_gains, first, codes + steps_taken, steps);
    steps_taken += stage.steps;
  }
}

void SparseCoding::solve_lasso(Tile& tile, Index first, Segment& segment) const {
  for (Index i = 0; i < tile.slopes.count; ++i) {
    // Descent converges slowly, so it stops later than the pursuit: close to rounding.
    const float* code =
        tile.lasso.solve(*dictionary_, row(tile.slopes, i), tile.least_gains[i] / 25);
    for (std::int32_t j = 0; j < tile.slopes.width; ++j) {
      if (code[j] != 0) segment.codes.push_back({static_cast<std::int32_t>(first + i), j, code[j]});
    }
    tile.starts.push_back(static_cast<std::int32_t>(segment.codes.size()));
  }
}

void SparseCoding::take_residuals(Tile& tile, Segment& segment) const {
  const Rows rows = segment.rows;
  kernels::active().subtract_rows(rows, segment.codes.data(), tile.starts.data(),
                                  dictionary_->atoms.rows());
  float* left = resized(tile.scratch, rows.count);
  kernels::active().squared_lengths(rows, left);
  for (Index i = 0; i < rows.count; ++i) {
    // Under 1e-5 of the descriptor it is rounding noise, which normalisation would blow up.
    if (left[i] < 1e-10f * segment.squared_lengths[i]) std::fill_n(row(rows, i), rows.width, 0.0f);
  }
}

void require_residual(const PackedDictionary& dictionary) {
  if (dictionary.leaves_residual) return;
  refuse(dictionary.steps(), " steps leave no residual on descriptors of width ", dictionary.width,
         ", so every vector would be zero; lower the steps (",
         dictionary.is_hybrid() ? "k1 and k2" : "k", ") to about a third of the width");
}

}  // namespace fishercore
