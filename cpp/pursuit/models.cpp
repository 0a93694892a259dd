// Checks and packs dictionaries and supervised coders.
#include "fishercore/models.hpp"

#include <cmath>
#include <random>

#include "pipeline/codes.hpp"
#include "pursuit/lasso.hpp"
#include "pursuit/screen.hpp"
#include "pursuit/sparse_coding.hpp"

namespace fishercore {
namespace {

constexpr int kMaxSteps = 10000;

struct Part {
  Matrix atoms;
  int steps;
  double lambda;
  double l1;
  double weight;
};

void check_steps(int steps, const char* name, int least) {
  if (steps < least || steps > kMaxSteps) {
    refuse(name, " must be from ", least, " to ", kMaxSteps, " steps, not ", steps);
  }
}

/// Scales a part's atoms into their columns. An atom of zero curvature stays zero, and so is
/// never picked.
void place_atoms(PackedDictionary& dictionary, const Part& part, Index first_column) {
  for (Index j = 0; j < part.atoms.rows; ++j) {
    const Index column = first_column + j;
    const float* atom = row(part.atoms, j);
    const double curvature = squared_length(atom, dictionary.width) + part.lambda;
    if (curvature == 0) continue;
    const double scale = dictionary.scales[column] = 1 / std::sqrt(curvature);
    if (scale > 1e20) refuse("atom ", j, " is too small for float32 arithmetic; make it zero");
    float* out = dictionary.atoms[column];
    for (Index i = 0; i < dictionary.width; ++i) out[i] = static_cast<float>(atom[i] * scale);
    dictionary.pull[column] = static_cast<float>(part.lambda * scale);
    if (part.l1 > 0) {
      dictionary.thresholds[column] = static_cast<float>(std::min(part.l1 * scale / 2, 1e37));
    }
  }
}

/// Whether a stage's atoms mostly lie along one line, as after learning from massive channels. The
/// slopes that tell them apart are then lost in the screen's margin.
bool are_aligned(const PackedDictionary& dictionary, const Stage& stage) {
  double squares = 0;
  for (Index j = stage.first_column; j < stage.first_column + stage.atoms; ++j) {
    squares += squared_length(dictionary.gram[j] + stage.first_column, stage.atoms);
  }
  return squares > 0.4 * static_cast<double>(stage.atoms * stage.atoms);
}

/// `unpadded` starts with the atoms of every stage.
void add_screen(PackedDictionary& dictionary, PaddedMatrix& unpadded, const PackedAffine* coder) {
  const Index atoms = dictionary.atom_count();
  const bool lasso = !dictionary.thresholds.empty();
  if (lasso || !screening_pays(dictionary.width, atoms, dictionary.steps(), dictionary.is_hybrid()))
    return;
  for (const Stage& stage : dictionary.stages) {
    if (are_aligned(dictionary, stage)) return;
  }
  const RoughProduct& rough = dictionary.rough.emplace(slice(unpadded.rows(), 0, atoms));
  if (coder) dictionary.coder = coder->product;
  for (Stage& stage : dictionary.stages) {
    stage.error_per_step =
        rough.error_per_step(dictionary.atom_at(stage.first_column), stage.atoms);
  }
}

void pack_products(PackedDictionary& dictionary, const PackedAffine* coder) {
  const Index width = dictionary.width, atoms = dictionary.atom_count();
  PackedMatrix padded_product(std::as_const(dictionary.atoms).rows(), width);
  dictionary.gram = PaddedMatrix(dictionary.columns, dictionary.columns);
  if (dictionary.thresholds.empty()) {
    padded_product.multiply(dictionary.atoms.rows(), dictionary.gram.rows());
  } else {
    Lasso::find_gram(dictionary);
  }
  for (Index j = 0; j < dictionary.columns; ++j) {
    dictionary.gram[j][j] += static_cast<float>(dictionary.pull[j] * dictionary.scales[j]);
  }
  if (!coder) {
    dictionary.product = std::move(padded_product);
    return add_screen(dictionary, dictionary.atoms, nullptr);
  }
  PaddedMatrix stacked(atoms + coder->count, width);
  for (const Stage& stage : dictionary.stages) {
    for (Index j = stage.first_column; j < stage.first_column + stage.atoms; ++j) {
      std::copy_n(dictionary.atoms[j], width, stacked[dictionary.atom_at(j)]);
    }
  }
  for (Index j = 0; j < coder->count; ++j)
    std::copy_n(coder->weights[j], width, stacked[atoms + j]);
  dictionary.product = PackedMatrix(std::as_const(stacked).rows(), width);
  std::copy_n(coder->product.bias().data(), coder->count, dictionary.product.bias().data() + atoms);
  add_screen(dictionary, stacked, coder);
}

bool leaves_residual(const std::shared_ptr<const PackedDictionary>& dictionary) {
  constexpr Index kProbes = 7;
  std::minstd_rand generator;
  std::vector<float> probes(kProbes * dictionary->width);
  for (float& value : probes) value = static_cast<float>(generator()) / 0x1p30f - 1;
  SparseCoding coding(dictionary, SparseCoding::Leaves::residuals);
  coding.max_length = kMaxLength;
  Index with_residual = 0;
  for_each_segment(descriptors({probes.data(), kProbes, dictionary->width}), coding, Execution{1},
                   [&](Segment& segment) {
                     for (Index i = 0; i < segment.rows.count; ++i) {
                       with_residual += squared_length(row(segment.rows, i), coding.width) > 0;
                     }
                   });
  return 2 * with_residual > kProbes;
}

std::shared_ptr<const PackedDictionary> pack(const std::vector<Part>& parts,
                                             const PackedAffine* coder, double focus = 0) {
  const auto dictionary = std::make_shared<PackedDictionary>();
  dictionary->width = parts[0].atoms.columns;
  dictionary->lambda = static_cast<float>(parts[0].lambda);
  dictionary->focus = static_cast<float>(focus);
  dictionary->max_length =
      coder ? coder->max_length / std::sqrt(std::max(1.0, parts[0].lambda)) : kMaxLength;
  for (const Part& part : parts) {
    dictionary->stages.push_back({dictionary->columns, part.atoms.rows, part.steps, part.weight});
    dictionary->columns += padded(part.atoms.rows);
    if (part.l1 > 0) dictionary->thresholds.resize(1);
  }
  const bool lasso = !dictionary->thresholds.empty();
  dictionary->atoms = PaddedMatrix(dictionary->columns, dictionary->width);
  dictionary->scales.assign(dictionary->columns, 0.0);
  dictionary->pull.assign(dictionary->columns, 0.0f);
  dictionary->thresholds.assign(lasso ? dictionary->columns : 0, 0.0f);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    place_atoms(*dictionary, parts[i], dictionary->stages[i].first_column);
  }
  pack_products(*dictionary, coder);
  dictionary->leaves_residual = lasso || leaves_residual(dictionary);
  return dictionary;
}

}  // namespace

Dictionary::Dictionary(Matrix atoms, int k, double l1) {
  check_values(atoms, "atoms");
  check_steps(k, "k", 1);
  check_non_negative(l1, "l1");
  packed = pack({{atoms, k, 0, l1, 1}}, nullptr);
}

SupervisedCoder::SupervisedCoder(Matrix weights, Matrix bias) {
  check_values(weights, "the coder's weights");
  check_length(bias, "bias", weights.rows, "row of weights");
  check_values(bias, "bias");
  PackedAffine affine{weights.rows, weights.columns, PaddedMatrix(weights), {}, kMaxLength};
  affine.product = PackedMatrix(std::as_const(affine.weights).rows(), affine.width);
  std::copy_n(bias.data, affine.count, affine.product.bias().data());
  const double gain = std::sqrt(squared_length(weights.data, affine.count * affine.width));
  affine.max_length = std::min(kMaxLength, 100 * kMaxLength / gain);
  packed = std::make_shared<const PackedAffine>(std::move(affine));
}

HybridDictionary::HybridDictionary(Matrix discriminative, Matrix residual,
                                   const SupervisedCoder& coder, const HybridSettings& settings) {
  const PackedAffine& affine = *coder.packed;
  check_values(discriminative, "the discriminative atoms");
  check_values(residual, "the residual atoms");
  if (residual.columns != discriminative.columns || affine.width != discriminative.columns) {
    refuse("the widths must agree, but the discriminative atoms have ", discriminative.columns,
           ", the residual atoms ", residual.columns, " and the coder ", affine.width);
  }
  if (affine.count != discriminative.rows) {
    refuse("the coder must have one code for each discriminative atom (", discriminative.rows,
           "), not ", affine.count);
  }
  check_steps(settings.k1, "k1", 0);
  check_steps(settings.k2, "k2", 0);
  check_steps(settings.k1 + settings.k2, "k1 + k2", 1);
  check_non_negative(settings.lam, "lam");
  if (settings.lam > kMaxLength) refuse("lam must be at most ", kMaxLength);
  check_non_negative(settings.residual_weight, "residual_weight");
  check_non_negative(settings.l1_discriminative, "l1_discriminative");
  check_non_negative(settings.l1_residual, "l1_residual");
  if (!(settings.focus >= 0 && settings.focus <= 4))
    refuse("focus must be from 0 to 4, not ", settings.focus);
  packed = pack({{discriminative, settings.k1, settings.lam, settings.l1_discriminative, 1},
                 {residual, settings.k2, 0, settings.l1_residual, settings.residual_weight}},
                &affine, settings.focus);
}

}  // namespace fishercore
