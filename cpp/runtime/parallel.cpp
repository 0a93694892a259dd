#include "runtime/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <thread>
#include <utility>

#include "runtime/cores.hpp"

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <dlfcn.h>
#include <pthread.h>
#endif
#endif

namespace fishercore {
namespace {

thread_local const std::function<void()>* current_poll = nullptr;

/// Makes `poll` the one that this thread's tasks call, unless it is empty.
class Polling {
 public:
  explicit Polling(const std::function<void()>& poll) : outer_(current_poll) {
    if (poll) current_poll = &poll;
  }
  ~Polling() { current_poll = outer_; }

 private:
  const std::function<void()>* outer_;
};

}  // namespace

void stop_if_interrupted() {
  if (current_poll) (*current_poll)();
}

#ifdef _OPENMP
namespace {

std::atomic<int> regions_running{0};
std::atomic<bool> serial_since_fork{false};

#if !defined(_WIN32) && !defined(KMP_VERSION_MAJOR)
// A forked child would wait for ever on GNU OpenMP's threads, which it does not inherit (LLVM's
// runtime looks after itself). Releasing them first is only defined while none is at work.
thread_local bool threads_released = false;

/// omp_pause_resource_all of the runtime that we are bound to. That may be PyTorch's, and old.
int (*const pause_runtime)(int) = []() -> int (*)(int) {
  Dl_info bound;
  if (!dladdr(reinterpret_cast<void*>(&omp_get_max_threads), &bound)) return nullptr;
  void* runtime = dlopen(bound.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<int (*)(int)>(
      dlsym(runtime ? runtime : RTLD_DEFAULT, "omp_pause_resource_all"));
}();

void before_fork() {
  constexpr int kSoftPause = 1;
  threads_released = regions_running == 0 && pause_runtime && pause_runtime(kSoftPause) == 0;
}

void in_forked_child() {
  if (!threads_released) serial_since_fork = true;
}

[[maybe_unused]] const int fork_guard = pthread_atfork(before_fork, nullptr, in_forked_child);
#endif

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double seconds_of_this_thread() {
#ifdef CLOCK_THREAD_CPUTIME_ID
  timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
#else
  return wall_seconds();
#endif
}

/// On busy cores a team waits whole time slices for its last member, and is slower than one
/// thread. So each caller counts what its teams save, and works alone for a while after losses.
class TeamLedger {
 public:
  bool team_pays() const { return alone_until_ == 0 || wall_seconds() > alone_until_; }

  void record(double work, double wall) {
    // Savings absorb a hiccup on idle cores. Trying again then costs a twentieth at most.
    constexpr double kMostSavings = 0.02, kLeastLoss = 0.001, kPenalty = 20, kLongestAlone = 0.5;
    saved_ = std::min(saved_ + work - wall, kMostSavings);
    alone_until_ = 0;
    if (saved_ > -kLeastLoss) return;
    alone_until_ = wall_seconds() + std::min(-kPenalty * saved_, kLongestAlone);
    saved_ = 0;
  }

 private:
  double saved_ = 0;
  double alone_until_ = 0;
};

thread_local TeamLedger ledger;

/// The cores that the user vouches for, whatever the host seems to allow; or null.
const char* stated_cores() { return std::getenv("FISHERCORE_CORES"); }

void run_team(int threads, Index first, Index count, const std::function<void(Index)>& task) {
  struct Interrupted {};
  std::atomic<Index> next{first};
  std::atomic<int> working{0};
  std::atomic<bool> interrupted{false};
  std::exception_ptr failure;
  Index failed_task = count;
  const auto attempt = [&](Index i, const auto& action) {
    try {
      action();
      return true;
    } catch (const Interrupted&) {
    } catch (...) {
      next = count;
#pragma omp critical(fishercore_failure)
      if (i < failed_task) {
        failed_task = i;
        failure = std::current_exception();
      }
    }
    return false;
  };
  // Only the calling thread may poll. It tells the others.
  const std::function<void()> poll = [&, callers_poll = current_poll] {
    if (callers_poll && omp_get_thread_num() == 0 && !interrupted) {
      interrupted = !attempt(-1, *callers_poll);
    }
    if (interrupted) throw Interrupted{};
  };
  const double start = wall_seconds();
  double work = 0;
  ++regions_running;
#pragma omp parallel num_threads(threads) reduction(+ : work)
  {
    const Polling polling(poll);
    ++working;
    const double used = seconds_of_this_thread();
    for (Index i = next++; i < count; i = next++) attempt(i, [&] { poll(), task(i); });
    work += seconds_of_this_thread() - used;
    --working;
    // The others may be in long tasks, so the caller keeps polling, and soon stops spinning.
    const double waiting_since = wall_seconds();
    while (omp_get_thread_num() == 0 && working > 0 && attempt(-1, poll)) {
      if (wall_seconds() - waiting_since > 0.005) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
  }
  --regions_running;
  if (!stated_cores()) ledger.record(work, wall_seconds() - start);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

bool has_openmp() { return true; }

int thread_count(const Execution& execution) {
  if (execution.threads == 1 || serial_since_fork) return 1;
  // Read on every call: threadpoolctl changes the limit, and a host may pin its workers late.
  const char* stated = stated_cores();
  const int cores =
      stated ? std::max(1, std::atoi(stated)) : std::min(omp_get_num_procs(), quota_cores());
  return std::min(execution.threads > 0 ? execution.threads : omp_get_max_threads(), cores);
}
#else
bool has_openmp() { return false; }

int thread_count(const Execution&) { return 1; }
#endif

void parallel_for(Index count, const Execution& execution, const std::function<void(Index)>& task) {
  const Polling polling(execution.poll);
  // The team keeps its size even for fewer tasks: resizing it ends and restarts threads.
  [[maybe_unused]] const int threads = count > 1 ? thread_count(execution) : 1;
  for (Index i = 0; i < count; ++i) {
#ifdef _OPENMP
    if (threads > 1 && i + 1 < count && (ledger.team_pays() || stated_cores()))
      return run_team(threads, i, count, task);
#endif
    stop_if_interrupted();
    task(i);
  }
}

void parallel_ranges(Index count, Index floats, const Execution& execution,
                     const std::function<void(Index, Index)>& task) {
  constexpr Index kFloatsWorthAThread = 16384;
  const Index worthwhile = floats / kFloatsWorthAThread;
  const Index ranges = worthwhile < 2 ? 1 : std::min<Index>(worthwhile, thread_count(execution));
  parallel_for(ranges, execution,
               [&](Index i) { task(count * i / ranges, count * (i + 1) / ranges); });
}

}  // namespace fishercore
