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
    may_screen_ = false;  // It pays only where the residuals are wanted too.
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

/// Atoms whose updates share one product.
constexpr Index kAtomsAtOnce = 12;

/// Solves for each of the atoms from `first` on in turn: Mairal, Bach, Ponce and Sapiro, "Online
/// Dictionary Learning for Sparse Coding", Algorithm 2.
void descend(PaddedMatrix& atoms, Index width, Index first, const double* moments, double unit) {
  const ConstRows all = std::as_const(atoms).rows();
  const Index count = std::min(kAtomsAtOnce, all.count - first), columns = width + all.count;
  const auto scaled = [&](Index j, Index column) {
    return static_cast<float>(moments[(first + j) * columns + column] * unit);
  };
  // The product leaves out an atom itself, and those of its group that will have changed.
  PaddedMatrix overlaps(count, all.count), rests(count, width);
  for (Index j = 0; j < count; ++j) {
    float* overlap = overlaps[j];
    for (Index i = 0; i < all.count; ++i) overlap[i] = -scaled(j, width + i);
    std::fill_n(overlap + first, j + 1, 0.0f);
  }
  multiply(overlaps.rows(), all, rests.rows());
  for (Index j = 0; j < count; ++j) {
    const double usage = scaled(j, width + first + j);
    if (!(usage > 0)) continue;
    Code changed[kAtomsAtOnce];
    for (Index i = 0; i < j; ++i)
      changed[i] = {0, static_cast<std::int32_t>(first + i), scaled(j, width + first + i)};
    const std::int32_t starts[] = {0, static_cast<std::int32_t>(j)};
    float *rest = rests[j], *atom = atoms[first + j];
    for (Index i = 0; i < width; ++i) rest[i] += scaled(j, i);
    kernels::active().subtract_rows(slice(rests.rows(), j, 1), changed, starts, all);
    const double scale = 1 / std::max(usage, std::sqrt(squared_length(rest, width)));
    for (Index i = 0; i < width; ++i) atom[i] = static_cast<float>(rest[i] * scale);
  }
}

}  // namespace

Statistics learning_statistics(const Dictionary& dictionary, const Descriptors& set,
                               const Execution& execution) {
  return statistics_of(set, MomentCoding(dictionary.packed), execution);
}

Statistics learning_statistics(const HybridDictionary& hybrid, const Descriptors& set,
                               const Execution& execution) {
  return statistics_of(set, MomentCoding(hybrid.packed), execution);
}

void update_atoms(Matrix atoms, double* moments, int sweeps, Index first_free, float* out) {
  const Index count = atoms.rows, width = atoms.columns, columns = width + count;
  // The solution does not depend on the unit of the sums, but float's range does.
  double most_used = 0;
  for (Index j = 0; j < count; ++j)
    most_used = std::max(most_used, moments[j * columns + width + j]);
  const double unit = most_used > 0 ? 1 / most_used : 1;
  PaddedMatrix updated(atoms);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (Index first = 0; first < count; first += kAtomsAtOnce) {
      descend(updated, width, first, moments, unit);
    }
  }
  std::vector<double> lengths(count, 1.0);
  for (Index j = first_free; j < count; ++j) {
    if (const double squared = squared_length(updated[j], width); squared > 0)
      lengths[j] = std::sqrt(squared);
  }
  for (Index j = 0; j < count; ++j) {
    double* own = moments + j * columns;
    const double length = lengths[j], inverse = 1 / length;
    const float* atom = updated[j];
    for (Index i = 0; i < width; ++i) {
      out[j * width + i] = static_cast<float>(atom[i] * inverse);
      own[i] *= length;
    }
    for (Index i = 0; i < count; ++i) own[width + i] *= length * lengths[i];
  }
}

}  // namespace fishercore
