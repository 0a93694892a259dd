#include "pursuit/sparse_coding.hpp"

#include <cmath>

#include "pursuit/lasso.hpp"
#include "pursuit/screen.hpp"

namespace fishercore {

struct SparseCoding::Tile {
  Index first;  ///< Within the segment.
  Rows rows, slopes, supervised;
  bool screened;
  float row_steps[kernels::kMaxTile];  ///< Of the rough product.
  float least_gains[kernels::kMaxTile];
  Buffer<std::int32_t> starts;  ///< Of each row's codes, for the whole segment.
  Buffer<std::int32_t> candidates;
  Buffer<float> emphasis;  ///< Of each row of the segment, if the dictionary has a focus.
  Buffer<float> products, guided, codes, scratch;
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
  tile->starts.assign(1, 0);
  tile->emphasis.clear();
  const auto screens = [&](Index i) {
    return may_screen_ && dictionary_->rough &&
           suits_screen(row(segment.rows, i), segment.squared_lengths[i]);
  };
  for (Index begin = 0, end = 0; begin < segment.rows.count; begin = end) {
    tile->screened = screens(end++);
    while (end < segment.rows.count && screens(end) == tile->screened) ++end;
    code_rows(*tile, begin, end, segment);
  }
  if (leaves_ == Leaves::descriptors) return;
  drop_noise(*tile, segment);
  if (dictionary_->focus == 0) return;
  for (Code& code : segment.codes) code.value *= tile->emphasis[code.row];
}

void SparseCoding::code_rows(Tile& tile, Index begin, Index end, Segment& segment) const {
  const Index tile_rows = dictionary_->product.tile_rows();
  for (tile.first = begin; tile.first < end; tile.first += tile_rows) {
    tile.rows = slice(segment.rows, tile.first, std::min(tile_rows, end - tile.first));
    find_slopes(tile, segment);
    if (dictionary_->thresholds.empty()) {
      pursue(tile, segment);
    } else {
      solve_lasso(tile, segment);
    }
  }
  if (tile.screened || leaves_ == Leaves::descriptors) return;
  kernels::active().subtract_rows(slice(segment.rows, begin, end - begin), segment.codes.data(),
                                  &tile.starts[begin], dictionary_->atoms.rows());
}

void SparseCoding::find_slopes(Tile& tile, const Segment& segment) const {
  const PackedDictionary& dictionary = *dictionary_;
  const Rows rows = tile.rows;
  const float* squared_lengths = &segment.squared_lengths[tile.first];
  const Upcoming upcoming = segment.upcoming_for(tile.first, rows.count);
  const Index atoms = dictionary.atom_count(), coder_column = tile.screened ? padded(atoms) : atoms;
  const Index coded = dictionary.is_hybrid() ? dictionary.stages[0].atoms : 0;
  const Rows products = tile.slopes = rows_in(tile.products, rows.count, coder_column + coded);
  if (tile.screened) {
    const Rows rough{products.data, rows.count, coder_column, products.stride};
    dictionary.rough->multiply(rows, squared_lengths, rough, tile.row_steps, upcoming);
    dictionary.coder.multiply(
        rows, {products.data + coder_column, rows.count, padded(coded), products.stride});
  } else {
    dictionary.product.multiply(rows, products, upcoming);
  }
  float squared_codes[kernels::kMaxTile] = {};
  tile.supervised = rows_in(tile.codes, rows.count, coded);
  if (dictionary.is_hybrid()) {
    const Stage& second = dictionary.stages[1];
    tile.slopes = rows_in(tile.guided, rows.count, dictionary.columns);
    kernels::active().guide_slopes(
        products, {coded, second.atoms, coder_column, second.first_column, dictionary.pull.data()},
        tile.slopes, tile.supervised, squared_codes);
  }
  for (Index i = 0; i < rows.count; ++i) {
    tile.least_gains[i] =
        1e-12f * squared_lengths[i] + 1e-12f * dictionary.lambda * squared_codes[i];
    if (dictionary.focus == 0) continue;
    const float squared_ratio = squared_lengths[i] > 0 ? squared_codes[i] / squared_lengths[i] : 0;
    tile.emphasis.push_back(std::pow(std::min(squared_ratio, 1.0f), dictionary.focus / 2));
  }
}

void SparseCoding::pursue(Tile& tile, Segment& segment) const {
  const Index count = tile.rows.count, steps = dictionary_->steps();
  Code* const codes = resized(segment.codes, (tile.first + count) * steps) + tile.first * steps;
  for (Index i = 1; i <= count; ++i) {
    tile.starts.push_back(static_cast<std::int32_t>((tile.first + i) * steps));
  }
  // A screened row's residual and atoms have to stay in the first-level cache.
  const Index turn =
      tile.screened ? std::clamp<Index>(2048 / width, 1, kernels::kScreenedTurns) : count;
  for (Index i = 0; i < count; i += turn) {
    take_steps(tile, i, turn, {codes + i * steps, steps, tile.first + i, tile.least_gains + i});
  }
}

void SparseCoding::take_steps(Tile& tile, Index first, Index most, kernels::StepLists out) const {
  const PackedDictionary& dictionary = *dictionary_;
  const kernels::Table& kernels = kernels::active();
  const ConstRows gram = dictionary.gram.rows(), atoms = dictionary.atoms.rows();
  const Rows rows = slice(tile.rows, first, most);
  float margins[kernels::kScreenedTurns];
  kernels::ScreenedRows screened{rows, slice(tile.supervised, first, most), margins};
  if (tile.screened && leaves_ == Leaves::descriptors) {
    screened.residuals = rows_in(tile.scratch, rows.count, width);
    for (Index i = 0; i < rows.count; ++i)
      std::copy_n(row(rows, i), rows.width, row(screened.residuals, i));
  }
  const Code* const codes = out.codes;
  for (const Stage& stage : dictionary.stages) {
    const Index column = stage.first_column, columns = padded(stage.atoms);
    const Rows slopes{row(tile.slopes, first) + column, rows.count, columns, tile.slopes.stride};
    if (const Index taken = out.codes - codes; taken > 0) {
      // These slopes have yet to see the steps of the first stage.
      std::int32_t starts[kernels::kMaxTile + 1];
      for (Index i = 0; i <= rows.count; ++i) starts[i] = static_cast<std::int32_t>(i * taken);
      Code* earlier = resized(tile.first_stage, rows.count * taken);
      for (Index i = 0; i < rows.count; ++i)
        std::copy_n(codes + i * out.codes_per_row, taken, earlier + starts[i]);
      kernels.subtract_rows(slopes, earlier, starts,
                            {gram.data + column, gram.count, columns, gram.stride});
    }
    const kernels::Pursuit pursuit{{row(gram, column) + column, columns, columns, gram.stride},
                                   stage.steps,
                                   static_cast<std::int32_t>(column)};
    if (tile.screened) {
      for (Index i = 0; i < rows.count; ++i)
        margins[i] = tile.row_steps[first + i] * stage.error_per_step;
      const kernels::ExactSlopes exact{
          {row(atoms, column), columns, atoms.width, atoms.stride},
          dictionary.is_hybrid() && column == 0 ? dictionary.pull.data() : nullptr,
          dictionary.scales.data()};
      tile.candidates.resize(columns + kernels::kOverrun);
      kernels.pursue_screened(pursuit, slopes, out, exact, screened, tile.candidates.data());
    } else {
      kernels.pursue(pursuit, slopes, out);
    }
    out.codes += stage.steps;
  }
}

void SparseCoding::solve_lasso(Tile& tile, Segment& segment) const {
  for (Index i = 0; i < tile.slopes.count; ++i) {
    // Descent converges slowly, so it stops later than the pursuit: close to rounding.
    const float* code =
        tile.lasso.solve(*dictionary_, row(tile.slopes, i), tile.least_gains[i] / 25);
    for (std::int32_t j = 0; j < tile.slopes.width; ++j) {
      if (code[j] != 0)
        segment.codes.push_back({static_cast<std::int32_t>(tile.first + i), j, code[j]});
    }
    tile.starts.push_back(static_cast<std::int32_t>(segment.codes.size()));
  }
}

void SparseCoding::drop_noise(Tile& tile, Segment& segment) const {
  const Rows rows = segment.rows;
  // The first few numbers nearly always show that a residual is more than noise.
  float* heads = resized(tile.scratch, rows.count);
  kernels::active().squared_lengths({rows.data, rows.count, kernels::kPad, rows.stride}, heads);
  for (Index i = 0; i < rows.count; ++i) {
    // Under 1e-5 of the descriptor it is rounding noise, which normalisation would blow up.
    const float noise = 1e-10f * segment.squared_lengths[i];
    if (heads[i] < noise && squared_length(row(rows, i), width) < noise) {
      std::fill_n(row(rows, i), rows.width, 0.0f);
    }
  }
}

void require_residual(const PackedDictionary& dictionary) {
  if (dictionary.leaves_residual) return;
  refuse(dictionary.steps(), " steps leave no residual on descriptors of width ", dictionary.width,
         ", so every vector would be zero; lower the steps (",
         dictionary.is_hybrid() ? "k1 and k2" : "k", ") to about a third of the width");
}

}  // namespace fishercore
