#include "pipeline/summing.hpp"

#include <cmath>

#include "runtime/parallel.hpp"

namespace fishercore {
namespace {

/// Segments summed in float before the total moves on to double.
constexpr Index kSegmentsInFloat = 64;

void pool_segment(const SegmentedSet& set, Index index, Index threads, const Coding& coding,
                  Sums& sums) {
  const Scratch<Segment> segment;
  set.read(index, *segment, threads);
  for (const float length : segment->squared_lengths) {
    if (sums.longest >= coding.min_length * coding.min_length) break;
    sums.longest = std::max(sums.longest, length);
  }
  coding.pool(*segment, sums);
  sums.objective += segment->objective;
}

/// Segments run in waves. The first of a wave adds straight to the sums; the others go through
/// spare sums that are added in order, which gives the same bits.
void sum_segments(const SegmentedSet& set, Index begin, Index end, const Coding& coding, Sums& sums,
                  const Execution& execution) {
  constexpr Index kSpareFloats = 1 << 22;
  const Index threads = end - begin > 1 ? thread_count(execution) : 1;
  const Index floats = coding.owners.count * (coding.owners.floats() + 2);
  const Index wave = threads == 1 ? 1
                                  : threads * std::clamp<Index>(kSpareFloats / floats / threads, 1,
                                                                floats < 4096 ? 32 : 8);
  const Scratch<std::vector<Sums>> spares;
  sums.reset(coding.owners);
  for (; begin < end; begin += wave) {
    const Index count = std::min(wave, end - begin);
    if (static_cast<Index>(spares->size()) < count - 1) spares->resize(count - 1);
    parallel_for(count, execution, [&](Index i) {
      if (i > 0) (*spares)[i - 1].reset(coding.owners);
      pool_segment(set, begin + i, threads, coding, i > 0 ? (*spares)[i - 1] : sums);
    });
    if (count == 1) continue;
    parallel_ranges(coding.owners.count, floats * (count - 1), execution,
                    [&](Index first, Index last) {
                      for (Index i = 0; i < count - 1; ++i) sums.add((*spares)[i], first, last);
                    });
  }
}

/// Calls use(padded, dense) with where each of an owner's numbers is, in sums and in statistics.
template <class Use>
void for_each_number(const Owners& owners, Index owner, const Use& use) {
  for (Index moment = 0; moment < owners.moments; ++moment) {
    const Index padded_start = moment * padded(owners.term_width);
    const Index dense_start = (owner * owners.moments + moment) * owners.term_width;
    for (Index j = 0; j < owners.term_width; ++j) use(padded_start + j, dense_start + j);
  }
}

double pooled_mass(double a, double b, bool by_max) { return by_max ? std::max(a, b) : a + b; }

/// The statistics of a set, with its weights scaled to average one.
Statistics sum_in_double(const SegmentedSet& set, const Coding& coding, Sums& sums,
                         const Execution& execution) {
  const Owners& owners = coding.owners;
  Statistics total;
  total.count = total.weight = static_cast<double>(set.weighted_count());
  total.mass.resize(owners.count);
  total.terms.resize(owners.count * owners.moments * owners.term_width);
  total.mass_is_max = owners.mass_is_max;
  float longest = 0;
  for (Index begin = 0; begin < set.segments(); begin += kSegmentsInFloat) {
    sum_segments(set, begin, std::min(begin + kSegmentsInFloat, set.segments()), coding, sums,
                 execution);
    total.objective += sums.objective;
    longest = std::max(longest, sums.longest);
    for (Index owner = 0; owner < owners.count; ++owner) {
      total.mass[owner] = pooled_mass(total.mass[owner], sums.mass[owner], owners.mass_is_max);
      if (const float* terms = sums.terms(owner)) {
        for_each_number(owners, owner,
                        [&](Index from, Index to) { total.terms[to] += terms[from]; });
      }
    }
  }
  set.check_longest(longest);
  return total;
}

}  // namespace

Statistics& Statistics::operator+=(const Statistics& other) {
  if (mass.size() != other.mass.size() || terms.size() != other.terms.size()) {
    refuse("these statistics come from another encoder");
  }
  count += other.count;
  weight += other.weight;
  objective += other.objective;
  for (std::size_t i = 0; i < mass.size(); ++i)
    mass[i] = pooled_mass(mass[i], other.mass[i], mass_is_max);
  for (std::size_t i = 0; i < terms.size(); ++i) terms[i] += other.terms[i];
  return *this;
}

void sum_set(const SegmentedSet& set, const Coding& coding, Sums& sums,
             const Execution& execution) {
  if (set.segments() > kSegmentsInFloat) {
    return restore_sums(sum_in_double(set, coding, sums, execution), coding.owners, sums);
  }
  sum_segments(set, 0, set.segments(), coding, sums, execution);
  set.check_longest(sums.longest);
}

Statistics statistics_of(const Descriptors& descriptors, const Coding& coding,
                         const Execution& execution) {
  const SegmentedSet set(descriptors, coding);
  Statistics total = sum_in_double(set, coding, *Scratch<Sums>(), execution);
  // Back to the caller's unit of weight, in which pieces add.
  const double unit = set.weight_unit();
  total.weight *= unit;
  total.objective *= unit;
  bool finite = std::isfinite(total.weight);
  for (double& value : total.mass) finite &= std::isfinite(value *= total.mass_is_max ? 1 : unit);
  for (double& value : total.terms) finite &= std::isfinite(value *= unit);
  if (!finite) refuse_set(set.number(), "is too large: its sums overflow");
  return total;
}

void restore_sums(const Statistics& total, const Owners& owners, Sums& sums) {
  sums.reset(owners);
  if (total.count == 0) return;
  if (static_cast<Index>(total.mass.size()) != owners.count ||
      static_cast<Index>(total.terms.size()) != owners.count * owners.moments * owners.term_width) {
    refuse("these statistics come from another encoder");
  }
  const double unit = owners.mass_is_max ? 1 : total.weight / total.count;
  for (Index owner = 0; owner < owners.count; ++owner) {
    sums.mass[owner] = total.mass[owner] / unit;
    float* terms = sums.start(owner);
    for_each_number(owners, owner, [&](Index to, Index from) {
      terms[to] = static_cast<float>(total.terms[from] / unit);
    });
  }
}

}  // namespace fishercore
