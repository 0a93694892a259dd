// The two halves of dictionary learning: moments of the codes, and the update of the atoms.
#include "fishercore/learning.hpp"

#include <cmath>

#include "pipeline/summing.hpp"
#include "pursuit/sparse_coding.hpp"

namespace fishercore {
namespace {

/// Appends each descriptor's code to it, so that plain sum pooling gives [U'X, U'U].
class MomentCoding : public SparseCoding {
 public:
  explicit MomentCoding(std::shared_ptr<const PackedDictionary> dictionary)
      : SparseCoding(std::move(dictionary), Leaves::descriptors) {
    row_width = owners.term_width = width + dictionary_->atom_count();
    owners.count = dictionary_->atom_count();
    min_length = 0;
  }

  void code(Segment& segment) const override {
    SparseCoding::code(segment);
    Rows& rows = segment.rows;
    rows.width = padded(row_width);
    for (Index i = 0; i < rows.count; ++i) {
      std::fill(row(rows, i) + width, row(rows, i) + rows.width, 0.0f);
    }
    for (Code& code : segment.codes) {
      code.value = static_cast<float>(code.value * dictionary_->scales[code.index]);
      code.index = static_cast<std::int32_t>(dictionary_->atom_at(code.index));
      row(rows, code.row)[width + code.index] += code.value;
    }
  }
};

}  // namespace

Statistics learning_statistics(const Dictionary& dictionary, const Descriptors& set,
                               const Execution& execution) {
  return statistics_of(set, MomentCoding(dictionary.packed), execution);
}

Statistics learning_statistics(const HybridDictionary& hybrid, const Descriptors& set,
                               const Execution& execution) {
  return statistics_of(set, MomentCoding(hybrid.packed), execution);
}

// Mairal, Bach, Ponce and Sapiro, "Online Dictionary Learning for Sparse Coding", Algorithm 2.
void update_atoms(Matrix atoms, Matrix moments, float* out) {
  const Index count = atoms.rows, width = atoms.columns;
  if (moments.rows != count || moments.columns != width + count) {
    refuse("the moments must have a row [U'X, U'U] for each atom");
  }
  PaddedMatrix updated(atoms), best(1, width);
  std::vector<Code> others;
  for (Index j = 0; j < count; ++j) {
    const float* overlaps = row(moments, j) + width;
    if (!(overlaps[j] > 0)) continue;
    others.clear();
    for (std::int32_t i = 0; i < count; ++i) {
      if (i != j && overlaps[i] != 0) others.push_back({0, i, overlaps[i]});
    }
    const std::int32_t starts[] = {0, static_cast<std::int32_t>(others.size())};
    std::copy_n(row(moments, j), width, best[0]);
    kernels::active().subtract_rows(best.rows(), others.data(), starts,
                                    std::as_const(updated).rows());
    const double scale =
        1 / std::max<double>(overlaps[j], std::sqrt(squared_length(best[0], width)));
    const float* from = best[0];
    std::transform(from, from + width, updated[j],
                   [scale](float value) { return static_cast<float>(value * scale); });
  }
  for (Index j = 0; j < count; ++j) std::copy_n(updated[j], width, out + j * width);
}

}  // namespace fishercore
