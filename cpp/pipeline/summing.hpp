// Pools the segments of a set on several threads, and adds them in order.
#pragma once

#include "fishercore/encoder.hpp"
#include "pipeline/reading.hpp"

namespace fishercore {

/// Sums a set, with its weights scaled to average one.
void sum_set(const SegmentedSet& set, const Coding& coding, Sums& sums, const Execution& execution);

Statistics statistics_of(const Descriptors& set, const Coding& coding, const Execution& execution);

/// Turns statistics into the sums that sum_set gives.
void restore_sums(const Statistics& total, const Owners& owners, Sums& sums);

}  // namespace fishercore
