// Generalized max pooling (Murray and Perronnin, "Generalized Max Pooling").
//
// For each component or atom, xi minimises sum w_i (phi_i . xi - 1)^2 + rho |xi|^2. With the rows
// of A = sqrt(w_i / rho) phi_i and t_i = sqrt(w_i), that is
//     sqrt(rho) xi = (A'A + I)^-1 A't = A'(AA' + I)^-1 t,
// and the smaller of the two systems is solved.
#include <Eigen/Cholesky>
#include <cmath>

#include "pooling/layout.hpp"
#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

using FloatRows = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                             Eigen::Unaligned, Eigen::OuterStride<>>;

FloatRows as_eigen(Rows rows, Index width) {
  return {rows.data, rows.count, width, Eigen::OuterStride<>(rows.stride)};
}

Index members_of(const std::vector<Segment>& segments, Index owner) {
  Index count = 0;
  for (const Segment& segment : segments)
    count += segment.starts[owner + 1] - segment.starts[owner];
  return count;
}

Index width_of(const std::vector<Block>& blocks) {
  Index width = 0;
  for (const Block& block : blocks) width += block.width;
  return width;
}

/// The rows that descriptors contribute to one owner, its blocks side by side.
class Contributions {
 public:
  void gather(const Owners& owners, const std::vector<Segment>& segments,
              const std::vector<Block>& blocks) {
    const Index owner = blocks.front().owner;
    const Index count = members_of(segments, owner);
    width = width_of(blocks);
    rows = rows_in(storage_, count, width);
    targets.resize(count);
    kernels::Terms terms = owners.terms;
    if (terms.means) terms.means += owner * terms.stride;
    if (terms.inverse_deviations) terms.inverse_deviations += owner * terms.stride;
    float* term = resized(term_, owners.floats());
    Index i = 0;
    for (const Segment& segment : segments) {
      for (std::int32_t at = segment.starts[owner]; at < segment.starts[owner + 1]; ++at, ++i) {
        const std::int32_t just_this[] = {at, at + 1};
        const std::uint8_t started = 0;
        kernels::active().accumulate(segment.rows, {segment.members.data(), just_this, 1}, terms,
                                     &started, term);
        targets[i] =
            segment.weights.empty() ? 1 : std::sqrt(segment.weights[segment.members[at].row]);
        float* out = row(rows, i);
        for (const Block& block : blocks) {
          const auto scale = static_cast<float>(block.scale * targets[i]);
          for (Index j = 0; j < block.width; ++j) out[j] = term[block.offset + j] * scale;
          out += block.width;
        }
        std::fill(out, row(rows, i) + rows.width, 0.0f);
      }
    }
  }

  double energy() const {
    double sum = 0;
    for (Index i = 0; i < rows.count; ++i) sum += squared_length(row(rows, i), width);
    return sum;
  }

  /// sqrt(rho) xi.
  Eigen::VectorXd solve(double rho, const Execution& execution) {
    // The rounding of a float Gram matrix grows with its trace, against the identity beside it.
    constexpr double kMostTraceInFloat = 1000;
    const bool in_float = energy() < kMostTraceInFloat * rho;
    FloatRows a = as_eigen(rows, width);
    a = (a.cast<double>() * (1 / std::sqrt(rho))).cast<float>();
    const bool dual = rows.count <= width;
    Rows side = rows;
    if (!dual) {
      side = rows_in(transposed_, width, rows.count);
      for (Index j = 0; j < width; ++j)
        std::fill_n(row(side, j) + side.width - kernels::kPad, kernels::kPad, 0.0f);
      as_eigen(side, rows.count) = a.transpose();
    }
    const Eigen::MatrixXd system =
        gram_plus_identity(side, dual ? width : rows.count, in_float, execution);
    const auto solve_system = [&](const Eigen::VectorXd& right) -> Eigen::VectorXd {
      const Eigen::LLT<Eigen::MatrixXd> factors(system);
      if (factors.info() == Eigen::Success) return factors.solve(right);
      return system.ldlt().solve(right);  // The identity was lost to rounding.
    };
    const auto combine = [&](const Eigen::VectorXd& shares) {
      Eigen::VectorXd sum = Eigen::VectorXd::Zero(width);
      for (Index i = 0; i < rows.count; ++i) sum += shares[i] * a.row(i).cast<double>().transpose();
      return sum;
    };
    return dual ? combine(solve_system(targets)) : solve_system(combine(targets));
  }

  Rows rows{};
  Index width = 0;
  Eigen::VectorXd targets;

 private:
  /// Fills the lower triangle, a strip at a time.
  Eigen::MatrixXd gram_plus_identity(Rows side, Index depth, bool in_float,
                                     const Execution& execution) {
    constexpr Index kStrip = 64;
    Eigen::MatrixXd system = Eigen::MatrixXd::Identity(side.count, side.count);
    Eigen::MatrixXd exact;
    if (!in_float) exact = as_eigen(side, depth).cast<double>();
    const Rows gram = rows_in(gram_, side.count, side.count);
    parallel_for(ceil_div(side.count, kStrip), execution, [&](Index i) {
      const Index first = i * kStrip, below = side.count - first, columns = std::min(kStrip, below);
      auto strip = system.block(first, first, below, columns);
      if (in_float) {
        const Rows products{row(gram, first) + first, below, padded(columns), gram.stride};
        PackedMatrix(read_only(slice(side, first, columns)), depth)
            .multiply(slice(side, first, below), products);
        strip += as_eigen(products, columns).cast<double>();
      } else {
        strip.noalias() += exact.bottomRows(below) * exact.middleRows(first, columns).transpose();
      }
    });
    return system;
  }

  Buffer<float> storage_, term_, transposed_, gram_;
};

}  // namespace

double generalized_max_pool(const std::vector<Segment>& segments, const Owners& owners,
                            const Layout& layout, double ridge, double count, Sums& sums,
                            const Execution& execution) {
  for (const Segment& segment : segments) {
    for (const float length : segment.squared_lengths)
      sums.longest = std::max(sums.longest, length);
    for (const Code& code : segment.codes) {
      sums.mass[code.index] +=
          code.value * (segment.weights.empty() ? 1 : segment.weights[code.row]);
    }
  }

  std::vector<std::vector<Block>> blocks_of(owners.count);
  for (const Block& block : layout.blocks) blocks_of[block.owner].push_back(block);
  // Large systems take turns and share the threads, so that each can be interrupted.
  const auto is_large = [&](Index owner) {
    const Index members = members_of(segments, owner);
    const auto width = width_of(blocks_of[owner]);
    return members * width > (Index{1} << 31) / std::max<Index>(1, std::min(members, width));
  };
  const auto for_each_owner = [&](const auto& use) {
    const auto run = [&](Index owner, const Execution& inner) {
      if (blocks_of[owner].empty()) return;
      Contributions contributions;
      contributions.gather(owners, segments, blocks_of[owner]);
      if (contributions.rows.count > 0) use(owner, contributions, inner);
    };
    parallel_for(owners.count, execution, [&](Index owner) {
      if (!is_large(owner)) run(owner, Execution{1});
    });
    for (Index owner = 0; owner < owners.count; ++owner) {
      if (is_large(owner)) run(owner, execution);
    }
  };

  std::vector<double> energies(owners.count);
  for_each_owner(
      [&](Index owner, Contributions& rows, const Execution&) { energies[owner] = rows.energy(); });
  double energy = 0;
  for (const double part : energies) energy += part;
  if (energy == 0) return 1;
  const double rho = ridge * energy / count;

  // The sums get rho xi, which has the size of sum pooling and so fits a float.
  for_each_owner([&](Index owner, Contributions& rows, const Execution& inner) {
    const Eigen::VectorXd solution = rows.solve(rho, inner);
    float* terms = sums.start(owner);
    Index at = 0;
    for (const Block& block : blocks_of[owner]) {
      Eigen::Map<Eigen::VectorXf>(terms + block.offset, block.width) =
          (solution.segment(at, block.width) * (std::sqrt(rho) / block.scale)).cast<float>();
      at += block.width;
    }
  });
  return (layout.average ? count * count : 1) / rho;
}

}  // namespace fishercore
