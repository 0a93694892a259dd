// What the binding files share. A binding makes views, drops the GIL and makes one call.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "fishercore/fishercore.hpp"

namespace fishercore::bindings {

namespace py = pybind11;
using namespace py::literals;

using Floats = py::array_t<float, py::array::c_style>;
using Doubles = py::array_t<double, py::array::c_style>;
using Indices = py::array_t<std::int64_t, py::array::c_style>;

/// A 2-D array, or a 1-D one as a single row.
Matrix matrix_view(const Floats& array);
/// Whether an array has rows, of `width` if that is given, that `set_view` takes as they are.
bool reads_in_place(const py::array& array, std::optional<Index> width);
Descriptors set_view(const py::array& array, Index number, const Indices* pick = nullptr,
                     const Doubles* weights = nullptr);
float* output_view(Floats& array, Index size);

template <class T>
const T* if_given(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

/// An unset array whose memory serves the next one once it is freed. Where malloc hands large
/// blocks back at once, as in Dask's workers, fresh pages for every image would halve the speed.
Floats recycled_array(Index rows, Index columns);

/// Lets go of the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  /// An execution that Ctrl-C interrupts.
  Execution execution(int threads);

 private:
  PyThreadState* state_;
};

/// Returns call(execution), made without the GIL.
template <class Call>
auto without_gil(int threads, const Call& call) {
  WithoutGil released;
  return call(released.execution(threads));
}

py::tuple to_python(SparseCodes codes);

/// Makes the library's exceptions arrive as those of fishercore.errors.
void translate_errors();
void bind_models(py::module_& module);
void bind_encoders(py::module_& module);
void bind_learning(py::module_& module);

}  // namespace fishercore::bindings
