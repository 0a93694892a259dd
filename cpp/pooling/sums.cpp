#include "pooling/sums.hpp"

#include <cmath>

#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

/// Segments summed in float before the total moves on to double.
constexpr Index kSegmentsInFloat = 64;

void pool_segment(const SegmentedSet& set, Index index, const Coder& coder, Sums& sums) {
  const Scratch<Segment> segment;
  set.read(index, *segment);
  if (coder.min_length > 0) {
    for (const float length : segment->squared_lengths)
      sums.longest = std::max(sums.longest, length);
  }
  coder.pool(*segment, sums);
  sums.objective += segment->objective;
}

/// Segments run in waves. The first of a wave adds straight to the sums; the others go through
/// spare sums that are added in order, which gives the same bits.
void sum_segments(const SegmentedSet& set, Index begin, Index end, const Coder& coder, Sums& sums,
                  const Execution& execution) {
  constexpr Index kSpareFloats = 1 << 22;
  const Index threads = end - begin > 1 ? thread_count(execution) : 1;
  const Index floats = coder.blocks * (coder.block_floats() + 2);
  const Index wave =
      threads == 1 ? 1 : threads * std::clamp<Index>(kSpareFloats / floats / threads, 1, 8);
  const Scratch<std::vector<Sums>> spares;
  sums.reset(coder);
  for (; begin < end; begin += wave) {
    const Index count = std::min(wave, end - begin);
    if (static_cast<Index>(spares->size()) < count - 1) spares->resize(count - 1);
    parallel_for(count, execution, [&](Index i) {
      if (i > 0) (*spares)[i - 1].reset(coder);
      pool_segment(set, begin + i, coder, i > 0 ? (*spares)[i - 1] : sums);
    });
    if (count == 1) continue;
    parallel_ranges(coder.blocks, floats * (count - 1), execution, [&](Index first, Index last) {
      for (Index i = 0; i < count - 1; ++i) sums.add((*spares)[i], first, last);
    });
  }
}

}  // namespace

void Sums::reset(const Coder& coder) {
  block_floats_ = coder.block_floats();
  terms_.resize(coder.blocks * block_floats_);
  started_.assign(coder.blocks, 0);
  mass.assign(coder.blocks, 0.0);
  objective = 0;
  longest = 0;
}

float* Sums::start(Index block) {
  started_[block] = 1;
  float* first = terms_.data() + block * block_floats_;
  std::fill_n(first, block_floats_, 0.0f);
  return first;
}

void Sums::add_members(const Segment& segment, const Coder& coder) {
  const kernels::Groups groups = segment.groups();
  if (coder.moments > 0) {
    kernels::active().accumulate(segment.rows, groups, coder.terms, started_.data(), terms_.data());
  }
  for (Index block = 0; block < groups.count; ++block) {
    const std::int32_t begin = groups.starts[block], end = groups.starts[block + 1];
    if (begin == end) continue;
    started_[block] = 1;
    if (!coder.needs_mass) continue;
    // Two chains halve the wait for each addition.
    double even = 0, odd = (end - begin) % 2 ? groups.members[end - 1].value : 0;
    for (std::int32_t i = begin; i + 1 < end; i += 2) {
      even += groups.members[i].value;
      odd += groups.members[i + 1].value;
    }
    mass[block] += even + odd;
  }
}

void Sums::add(const Sums& other, Index begin, Index end) {
  if (begin == 0 && end > 0) {
    objective += other.objective;
    longest = std::max(longest, other.longest);
  }
  for (Index block = begin; block < end; ++block) {
    mass[block] += other.mass[block];
    if (!other.started_[block]) continue;
    float* own = terms_.data() + block * block_floats_;
    if (started_[block]) {
      kernels::active().add(other.terms(block), block_floats_, own);
    } else {
      std::copy_n(other.terms(block), block_floats_, own);
      started_[block] = 1;
    }
  }
}

namespace {

/// The statistics of a set, with its weights scaled to average one.
Statistics sum_in_double(const SegmentedSet& set, const Coder& coder, Sums& sums,
                         const Execution& execution) {
  const Index floats = coder.block_floats();
  const auto count = static_cast<double>(set.weighted_count());
  Statistics total{count, count, 0, std::vector<double>(coder.blocks),
                   std::vector<double>(coder.blocks * floats)};
  float longest = 0;
  for (Index begin = 0; begin < set.segments(); begin += kSegmentsInFloat) {
    sum_segments(set, begin, std::min(begin + kSegmentsInFloat, set.segments()), coder, sums,
                 execution);
    total.objective += sums.objective;
    longest = std::max(longest, sums.longest);
    for (Index block = 0; block < coder.blocks; ++block) {
      total.mass[block] += sums.mass[block];
      const float* terms = sums.terms(block);
      double* out = total.terms.data() + block * floats;
      for (Index j = 0; terms && j < floats; ++j) out[j] += terms[j];
    }
  }
  set.check_longest(longest);
  return total;
}

}  // namespace

void sum_set(const SegmentedSet& set, const Coder& coder, Sums& sums, const Execution& execution) {
  if (set.segments() > kSegmentsInFloat) {
    return restore_sums(sum_in_double(set, coder, sums, execution), coder, sums);
  }
  sum_segments(set, 0, set.segments(), coder, sums, execution);
  set.check_longest(sums.longest);
}

Statistics statistics_of(const Descriptors& descriptors, const Coder& coder,
                         const Execution& execution) {
  const SegmentedSet set(descriptors, coder);
  Statistics total = sum_in_double(set, coder, *Scratch<Sums>(), execution);
  // Back to the caller's unit of weight, in which pieces add.
  const double unit = set.weight_unit();
  total.weight *= unit;
  total.objective *= unit;
  bool finite = std::isfinite(total.weight);
  for (std::vector<double>* values : {&total.mass, &total.terms}) {
    for (double& value : *values) finite &= std::isfinite(value *= unit);
  }
  if (!finite) refuse("set ", set.number(), " is too large: its sums overflow");
  return total;
}

void restore_sums(const Statistics& total, const Coder& coder, Sums& sums) {
  const Index floats = coder.block_floats();
  sums.reset(coder);
  if (total.count == 0) return;
  if (static_cast<Index>(total.mass.size()) != coder.blocks ||
      static_cast<Index>(total.terms.size()) != coder.blocks * floats) {
    refuse("these statistics come from another encoder");
  }
  const double unit = total.weight / total.count;
  for (Index block = 0; block < coder.blocks; ++block) {
    sums.mass[block] = total.mass[block] / unit;
    float* terms = sums.start(block);
    for (Index j = 0; j < floats; ++j) {
      terms[j] = static_cast<float>(total.terms[block * floats + j] / unit);
    }
  }
}

}  // namespace fishercore
