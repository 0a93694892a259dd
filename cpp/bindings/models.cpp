// The models, and their results for each descriptor.
#include "bindings/bindings.hpp"

namespace fishercore::bindings {
namespace {

template <class Model>
auto sparse_call(SparseCodes (*call)(const Model&, const Descriptors&, const Execution&)) {
  return [call](const Model& model, const py::array& array, int threads) {
    const Descriptors set = set_view(array, 0);
    return to_python(
        without_gil(threads, [&](const Execution& on) { return call(model, set, on); }));
  };
}

void bind_constructors(py::module_& module) {
  py::class_<Gmm>(module, "Gmm")
      .def(py::init([](const Floats& weights, const Floats& means, const Floats& variances) {
             return Gmm(matrix_view(weights), matrix_view(means), matrix_view(variances));
           }),
           "weights"_a, "means"_a, "variances"_a);
  py::class_<Codebook>(module, "Codebook")
      .def(py::init([](const Floats& centers) { return Codebook(matrix_view(centers)); }),
           "centers"_a);
  py::class_<Dictionary>(module, "Dictionary")
      .def(py::init([](const Floats& atoms, int k, double l1) {
             return Dictionary(matrix_view(atoms), k, l1);
           }),
           "atoms"_a, "k"_a, "l1"_a);
  py::class_<SupervisedCoder>(module, "SupervisedCoder")
      .def(py::init([](const Floats& weights, const Floats& bias) {
             return SupervisedCoder(matrix_view(weights), matrix_view(bias));
           }),
           "weights"_a, "bias"_a);
  py::class_<HybridDictionary>(module, "HybridDictionary")
      .def(py::init([](const Floats& discriminative, const Floats& residual,
                       const SupervisedCoder& coder, int k1, int k2, double lam,
                       double residual_weight, double l1_discriminative, double l1_residual,
                       double focus) {
             return HybridDictionary(
                 matrix_view(discriminative), matrix_view(residual), coder,
                 {k1, k2, lam, residual_weight, l1_discriminative, l1_residual, focus});
           }),
           "discriminative"_a, "residual"_a, "coder"_a, "k1"_a, "k2"_a, "lam"_a,
           "residual_weight"_a, "l1_discriminative"_a, "l1_residual"_a, "focus"_a);
  py::class_<Subspace>(module, "Subspace")
      .def(py::init([](const Floats& axes, const Floats& origin) {
             return Subspace(matrix_view(axes), matrix_view(origin));
           }),
           "axes"_a, "origin"_a);
}

/// A new array of `columns` numbers for each descriptor, filled by fill(out, execution).
template <class Fill>
Floats table_for(const Descriptors& set, Index columns, int threads, const Fill& fill) {
  Floats table = recycled_array(set.count, columns);
  without_gil(threads, [&, out = table.mutable_data()](const Execution& on) { fill(out, on); });
  return table;
}

}  // namespace

void bind_models(py::module_& module) {
  bind_constructors(module);
  module.def(
      "posteriors",
      [](const Gmm& gmm, const py::array& array, int threads) {
        const Descriptors set = set_view(array, 0);
        return table_for(set, gmm.components(), threads,
                         [&](float* out, const Execution& on) { posteriors(gmm, set, out, on); });
      },
      "gmm"_a, "descriptors"_a, "threads"_a);
  module.def(
      "top_posteriors",
      [](const Gmm& gmm, const py::array& array, Index top_k, int threads) {
        const Descriptors set = set_view(array, 0);
        return to_python(without_gil(
            threads, [&](const Execution& on) { return top_posteriors(gmm, set, top_k, on); }));
      },
      "gmm"_a, "descriptors"_a, "top_k"_a, "threads"_a);
  module.def("nearest_centers", sparse_call<Codebook>(nearest_centers), "codebook"_a,
             "descriptors"_a, "threads"_a);
  module.def("sparse_codes", sparse_call<Dictionary>(sparse_codes), "model"_a, "descriptors"_a,
             "threads"_a);
  module.def("sparse_codes", sparse_call<HybridDictionary>(sparse_codes), "model"_a,
             "descriptors"_a, "threads"_a);

  py::class_<Projection>(module, "Projection")
      .def(py::init([](const Floats& matrix, const Floats& origin) {
             return Projection(matrix_view(matrix), matrix_view(origin));
           }),
           "matrix"_a, "origin"_a)
      .def(
          "apply",
          [](const Projection& projection, const py::array& array, Index number, int threads) {
            const Descriptors set = set_view(array, number);
            return table_for(set, projection.size(), threads, [&](float* out, const Execution& on) {
              projection.apply(set, out, on);
            });
          },
          "descriptors"_a, "number"_a, "threads"_a);
  py::class_<RoughLayer>(module, "RoughLayer")
      .def(py::init([](const Floats& weights) { return RoughLayer(matrix_view(weights)); }),
           "weights"_a)
      .def(
          "apply",
          [](const RoughLayer& layer, const py::array& array, const Floats& bias, int threads) {
            const Descriptors X = set_view(array, 0);
            const Matrix offsets = matrix_view(bias);
            return table_for(X, layer.size(), threads, [&](float* out, const Execution& on) {
              layer.apply(X, offsets, out, on);
            });
          },
          "X"_a, "bias"_a, "threads"_a);
}

}  // namespace fishercore::bindings
