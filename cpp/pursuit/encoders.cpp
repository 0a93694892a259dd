// SCFVC and HSCFVC (Liu et al., "Compositional Model Based Fisher Vector Coding for Image
// Classification", Eqs. 11 to 13): block j is the sum of u_j r, with r the final residual.
#include "pipeline/codes.hpp"
#include "pipeline/plan.hpp"
#include "pursuit/sparse_coding.hpp"

namespace fishercore {
namespace {

using Packed = std::shared_ptr<const PackedDictionary>;

Encoder encoder_of(const Packed& dictionary, const std::vector<bool>& wanted, Pooling pooling) {
  require_residual(*dictionary);
  Layout layout;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Stage& stage = dictionary->stages[i];
    for (Index j = stage.first_column; wanted[i] && j < stage.first_column + stage.atoms; ++j) {
      layout.add({j, dictionary->width, /*offset=*/0, dictionary->scales[j], stage.weight});
    }
  }
  return make_encoder(std::make_unique<SparseCoding>(dictionary, SparseCoding::Leaves::residuals),
                      std::move(layout), pooling, defaults::kSparseCoding);
}

SparseCodes codes_of(const Packed& dictionary, const Descriptors& set, const Execution& execution) {
  SparseCodes codes =
      collect_codes(set, SparseCoding(dictionary, SparseCoding::Leaves::descriptors), execution);
  for (std::size_t i = 0; i < codes.indices.size(); ++i) {
    codes.values[i] = static_cast<float>(codes.values[i] * dictionary->scales[codes.indices[i]]);
    codes.indices[i] = static_cast<std::int32_t>(dictionary->atom_at(codes.indices[i]));
  }
  return codes;
}

}  // namespace

Encoder scfvc_encoder(const Dictionary& dictionary, Pooling pooling) {
  return encoder_of(dictionary.packed, {true}, pooling);
}

Encoder hscfvc_encoder(const HybridDictionary& hybrid, HybridParts parts, Pooling pooling) {
  return encoder_of(hybrid.packed, {parts.discriminative, parts.residual}, pooling);
}

SparseCodes sparse_codes(const Dictionary& dictionary, const Descriptors& set,
                         const Execution& execution) {
  return codes_of(dictionary.packed, set, execution);
}

SparseCodes sparse_codes(const HybridDictionary& hybrid, const Descriptors& set,
                         const Execution& execution) {
  return codes_of(hybrid.packed, set, execution);
}

}  // namespace fishercore
