// Living with the interpreter: its lock, its signals and its exceptions.
#include <chrono>
#include <thread>

#include "bindings/bindings.hpp"

namespace fishercore::bindings {
namespace {

/// Once Python is exiting, it ends a daemon thread that asks for the GIL by unwinding its stack,
/// which aborts the process in C++. Such a thread sleeps instead, as it does from Python 3.14 on.
void take_gil(PyThreadState* state) {
  struct SleepIfUnwound {
    bool unwound = true;
    ~SleepIfUnwound() {
      while (unwound) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.unwound = false;
}

// Through a pointer, or the compiler could merge it into a destructor and drop the guard.
void (*volatile const take_gil_safely)(PyThreadState*) = take_gil;

}  // namespace

WithoutGil::WithoutGil() : state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() { take_gil_safely(state_); }

Execution WithoutGil::execution(int threads) {
  // Taking the GIL can mean a wait, so it happens a few times a second and no more.
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval(100);
  return {threads, [this, next = Clock::now() + kInterval]() mutable {
            if (Clock::now() < next) return;
            take_gil_safely(state_);
            std::exception_ptr raised;
            if (PyErr_CheckSignals() != 0)
              raised = std::make_exception_ptr(py::error_already_set());
            PyEval_SaveThread();
            if (raised) std::rethrow_exception(raised);
            next = Clock::now() + kInterval;
          }};
}

void translate_errors() {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    const auto raise = [](const char* name, const auto&... arguments) {
      const py::object kind = py::module_::import("fishercore.errors").attr(name);
      py::set_error(kind, kind(arguments...));
    };
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const SetError& error) {
      raise("SetError", error.problem, error.set, error.row);
    } catch (const std::invalid_argument& error) {
      raise("InputError", error.what());
    }
  });
}

}  // namespace fishercore::bindings
