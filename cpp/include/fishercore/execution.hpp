// Threads, cancellation and the instruction set. Threads never change the bits of a result.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace fishercore {

struct Execution {
  int threads = 0;  ///< 0 takes OpenMP's current limit. Never more than the process has cores.
  /// Called on the calling thread between small pieces of work. What it throws stops the call.
  std::function<void()> poll = nullptr;
};

int thread_count(const Execution& execution);
bool has_openmp();

/// The instruction sets that this processor can run, the fastest last.
std::vector<std::string> available_isas();
/// The one in use: the fastest, or the one that the environment variable FISHERCORE_ISA names.
std::string active_isa();

}  // namespace fishercore
