// Coordinate descent finds the atoms, but creeps where they are nearly dependent. Its rounds
// therefore alternate with Newton steps on the atoms in use, as in the feature-sign search of Lee,
// Battle, Raina and Ng, "Efficient Sparse Coding Algorithms".
#include "pursuit/lasso.hpp"

#include "runtime/parallel.hpp"

namespace fishercore {

void Lasso::find_gram(PackedDictionary& dictionary) {
  using Columns = Eigen::Map<Eigen::MatrixXf, Eigen::Unaligned, Eigen::OuterStride<>>;
  const auto as_columns = [](Rows rows) {
    return Columns(rows.data, rows.width, rows.count, rows.stride);
  };
  Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(dictionary.columns, dictionary.columns);
  const Eigen::MatrixXd atoms = as_columns(dictionary.atoms.rows()).cast<double>();
  gram.selfadjointView<Eigen::Lower>().rankUpdate(atoms.transpose());
  as_columns(dictionary.gram.rows()) = gram.cast<float>().selfadjointView<Eigen::Lower>();
}

const float* Lasso::solve(const PackedDictionary& dictionary, const float* slopes,
                          float least_gain) {
  constexpr double kGramRounding = 5e-7;  // In a slope, for a code of length one.
  constexpr int kFirstSteps = 32, kLaterSteps = 16, kMaxRounds = 1000;
  state_ = rows_in(storage_, 3, dictionary.columns);
  float *below = row(state_, 0), *above = row(state_, 1), *code = row(state_, 2);
  for (Index j = 0; j < state_.width; ++j) {
    below[j] = slopes[j] - dictionary.thresholds[j];
    above[j] = slopes[j] + dictionary.thresholds[j];
    code[j] = 0;
  }
  const ConstRows gram = dictionary.gram.rows();
  active_.clear();
  for (int round = 0; round < kMaxRounds; ++round) {
    const int steps = round == 0 ? kFirstSteps : kLaterSteps;
    // The Gram matrix is rounded, and may curve downwards where atoms are dependent. A slope under
    // that rounding would lead the code away for ever.
    const auto noise =
        static_cast<float>(kGramRounding * kGramRounding * squared_length(code, state_.width));
    if (kernels::active().descend(gram, steps, least_gain + noise, below, above, code)) break;
    while (step_drops_an_atom(gram)) continue;
  }
  // Dropping these would gain too little to be a step, and `intra` would blow them up.
  std::replace_if(code, code + state_.width, [=](float u) { return u * u <= least_gain; }, 0.0f);
  return code;
}

bool Lasso::step_drops_an_atom(ConstRows gram) {
  stop_if_interrupted();
  float* code = row(state_, 2);
  active_.follow(gram, code);
  const auto count = static_cast<std::int32_t>(active_.atoms().size());
  moves_.clear();
  Eigen::VectorXd direction(count);
  for (const std::int32_t j : active_.atoms()) {
    direction[static_cast<Index>(moves_.size())] = row(state_, code[j] > 0 ? 0 : 1)[j];
    moves_.push_back({0, j, 0});
  }
  active_.solve(direction);

  double length = 1;
  Index dropped = -1;
  for (Index a = 0; a < count; ++a) {
    const double to_zero = -code[moves_[a].index] / direction[a];
    if (to_zero > 0 && to_zero < length) {
      length = to_zero;
      dropped = a;
    }
  }
  for (Index a = 0; a < count; ++a) {
    float& value = code[moves_[a].index];
    moves_[a].value = a == dropped ? -value : static_cast<float>(length * direction[a]);
    value += moves_[a].value;
  }
  const std::int32_t starts[] = {0, count};
  for (const Index side : {0, 1}) {
    kernels::active().subtract_rows(slice(state_, side, 1), moves_.data(), starts, gram);
  }
  return dropped >= 0;
}

}  // namespace fishercore
