// The one parallel loop of the library.
#pragma once

#include <functional>

#include "fishercore/execution.hpp"
#include "fishercore/views.hpp"

namespace fishercore {

/// Runs task(0) to task(count - 1), handing them out in order. Once one throws, no more start,
/// and the exception of the lowest task reaches the caller.
void parallel_for(Index count, const Execution& execution, const std::function<void(Index)>& task);

/// Runs task(begin, end) over one range for each thread, or over a single range if the `floats`
/// to be touched are too few to pay for waking the others.
void parallel_ranges(Index count, Index floats, const Execution& execution,
                     const std::function<void(Index, Index)>& task);

/// For a task that may run long: throws if its loop has been interrupted.
void stop_if_interrupted();

}  // namespace fishercore
