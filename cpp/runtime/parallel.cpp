#include "runtime/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif
#endif

namespace fishercore {

#ifdef _OPENMP
namespace {

std::atomic<int> regions_running{0};
std::atomic<bool> serial_since_fork{false};

#if !defined(_WIN32) && !defined(KMP_VERSION_MAJOR)
// A forked child would wait for ever on GNU OpenMP's threads, which it does not inherit (LLVM's
// runtime looks after itself). Releasing them first is only defined while none is at work.
thread_local bool threads_released = false;

void before_fork() {
  threads_released = regions_running == 0 && omp_pause_resource_all(omp_pause_soft) == 0;
}

void in_forked_child() {
  if (!threads_released) serial_since_fork = true;
}

[[maybe_unused]] const int fork_guard = pthread_atfork(before_fork, nullptr, in_forked_child);
#endif

void run_team(int threads, Index count, const Execution& execution,
              const std::function<void(Index)>& task) {
  std::atomic<Index> next{0};
  std::exception_ptr failure;
  Index failed_task = count;
  ++regions_running;
#pragma omp parallel num_threads(threads)
  for (Index i = next++; i < count; i = next++) {
    try {
      if (execution.poll && omp_get_thread_num() == 0) execution.poll();
      task(i);
    } catch (...) {
      next = count;
#pragma omp critical(fishercore_failure)
      if (i < failed_task) {
        failed_task = i;
        failure = std::current_exception();
      }
    }
  }
  --regions_running;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

bool has_openmp() { return true; }

int thread_count(const Execution& execution) {
  if (serial_since_fork) return 1;
  static const int cores = omp_get_num_procs();
  // The limit is read on every call, so that threadpoolctl can change it.
  return std::min(execution.threads > 0 ? execution.threads : omp_get_max_threads(), cores);
}
#else
bool has_openmp() { return false; }

int thread_count(const Execution&) { return 1; }
#endif

void parallel_for(Index count, const Execution& execution, const std::function<void(Index)>& task) {
#ifdef _OPENMP
  // The team keeps its size even for fewer tasks: resizing it ends and restarts threads.
  const int threads = count > 1 ? thread_count(execution) : 1;
  if (threads > 1) return run_team(threads, count, execution, task);
#endif
  for (Index i = 0; i < count; ++i) {
    if (execution.poll) execution.poll();
    task(i);
  }
}

void parallel_ranges(Index count, Index floats, const Execution& execution,
                     const std::function<void(Index, Index)>& task) {
  constexpr Index kFloatsWorthAThread = 16384;
  const Index ranges = std::clamp<Index>(floats / kFloatsWorthAThread, 1, thread_count(execution));
  parallel_for(ranges, execution,
               [&](Index i) { task(count * i / ranges, count * (i + 1) / ranges); });
}

}  // namespace fishercore
