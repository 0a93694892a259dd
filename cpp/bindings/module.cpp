#include "bindings/bindings.hpp"

namespace fishercore::bindings {
namespace {

void bind_sift(py::module_& module) {
  module.def(
      "sift_patches",
      [](Index pixels, Index step, Index bin_size) {
        return sift_patches(pixels, {step, bin_size});
      },
      "pixels"_a, "step"_a, "bin_size"_a);
  module.def(
      "dense_sift",
      [](const Floats& image, Index step, Index bin_size, bool root, Floats out, int threads) {
        const SiftSettings settings{step, bin_size, root};
        const Matrix pixels = matrix_view(image);
        const Index count =
            sift_patches(pixels.rows, settings) * sift_patches(pixels.columns, settings);
        float* descriptors = output_view(out, count * kSiftWidth);
        without_gil(threads,
                    [&](const Execution& on) { dense_sift(pixels, settings, descriptors, on); });
      },
      "image"_a, "step"_a, "bin_size"_a, "root"_a, "out"_a.noconvert(), "threads"_a);
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("__version__") = FISHERCORE_VERSION;
  module.def("thread_count", [](int threads) { return thread_count({threads}); }, "threads"_a);
  module.def("has_openmp", has_openmp);
  module.def("available_isas", available_isas);
  module.def("active_isa", active_isa);
  module.def("reads_in_place", reads_in_place, "array"_a, "width"_a);
  module.def("recycled_array", recycled_array, "rows"_a, "columns"_a);
  translate_errors();
  bind_models(module);
  bind_learning(module);
  bind_encoders(module);
  bind_sift(module);
}

}  // namespace fishercore::bindings
