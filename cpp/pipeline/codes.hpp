// Results for each descriptor, in place of pooling.
#pragma once

#include <functional>

#include "fishercore/codes.hpp"
#include "pipeline/reading.hpp"

namespace fishercore {

/// Reads and codes the segments of a set in parallel, and hands each to `use`.
void for_each_segment(const Descriptors& set, const Coding& coding, const Execution& execution,
                      const std::function<void(Segment&)>& use);

SparseCodes collect_codes(const Descriptors& set, const Coding& coding, const Execution& execution);

/// Writes the first `width` columns of `rows` as dense rows.
void copy_out(Rows rows, Index width, float* out);

}  // namespace fishercore
