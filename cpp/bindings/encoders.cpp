// The encoders. Each factory takes its model, its own options by name, and a Pooling.
#include "bindings/bindings.hpp"
#include "runtime/checks.hpp"

namespace fishercore::bindings {
namespace {

/// An optional array for each set.
using PerSet = std::optional<std::vector<std::optional<Doubles>>>;

const Doubles* entry(const PerSet& arrays, std::size_t i) {
  return arrays ? if_given(arrays->at(i)) : nullptr;
}

Descriptors view_of(const py::array& array, Index number, const Doubles* weights,
                    const Doubles* places) {
  Descriptors set = set_view(array, number, nullptr, weights);
  if (places && places->size() != 2 * set.count)
    refuse_set(number, "needs an x and a y for each row");
  set.places = places ? places->data() : nullptr;
  return set;
}

void encode(const Encoder& encoder, const std::vector<py::array>& arrays, const PerSet& weights,
            const PerSet& places, Floats out, Index number, int threads) {
  std::vector<Descriptors> sets;
  sets.reserve(arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i, ++number) {
    sets.push_back(view_of(arrays[i], number, entry(weights, i), entry(places, i)));
  }
  float* vectors = output_view(out, static_cast<Index>(sets.size()) * encoder.size());
  without_gil(threads, [&](const Execution& on) { encoder.encode(sets, vectors, on); });
}

Floats vector(const Encoder& encoder, const py::array& array, Index number, int threads,
              const std::optional<Doubles>& weights, const std::optional<Doubles>& places) {
  const Descriptors set = view_of(array, number, if_given(weights), if_given(places));
  Floats result(encoder.size());
  without_gil(threads, [&, out = result.mutable_data()](const Execution& on) {
    encoder.encode({set}, out, on);
  });
  return result;
}

Statistics statistics(const Encoder& encoder, const py::array& piece,
                      const std::optional<Doubles>& weights, Index number, int threads) {
  const Descriptors set = set_view(piece, number, nullptr, if_given(weights));
  return without_gil(threads, [&](const Execution& on) { return encoder.statistics(set, on); });
}

Floats finish(const Encoder& encoder, const Statistics& total) {
  Floats vector(encoder.size());
  encoder.finish(total, vector.mutable_data());
  return vector;
}

Encoder in_cells(const Encoder& encoder, const std::vector<std::pair<Index, Index>>& shapes) {
  std::vector<Grid> grids;
  for (const auto& [rows, columns] : shapes) grids.push_back({rows, columns});
  return encoder.in_cells(std::move(grids));
}

void bind_factories(py::module_ module) {
  module.def(
      "fisher",
      [](const Gmm& gmm, Index top_k, bool weights, bool means, bool variances, Pooling pooling) {
        return fisher_encoder(gmm, top_k, {weights, means, variances}, pooling);
      },
      "model"_a, "top_k"_a, "weights"_a, "means"_a, "variances"_a, "pooling"_a);
  module.def("vlad", vlad_encoder, "model"_a, "pooling"_a);
  module.def("bow", bow_encoder, "model"_a, "top_k"_a, "beta"_a, "pooling"_a);
  module.def("mean", mean_encoder, "model"_a, "pooling"_a);
  module.def("llc", llc_encoder, "model"_a, "top_k"_a, "pooling"_a);
  module.def("scfvc", scfvc_encoder, "model"_a, "pooling"_a);
  module.def(
      "hscfvc",
      [](const HybridDictionary& hybrid, bool discriminative, bool residual, Pooling pooling) {
        return hscfvc_encoder(hybrid, {discriminative, residual}, pooling);
      },
      "model"_a, "discriminative"_a, "residual"_a, "pooling"_a);
  module.def("supc", supc_encoder, "model"_a, "pooling"_a);
  module.def("second_order", second_order_encoder, "model"_a, "pooling"_a);
}

void bind_options(py::module_& module) {
  py::class_<Pooling>(module, "Pooling")
      .def(py::init<std::optional<double>, std::optional<bool>, std::optional<bool>, double>(),
           py::kw_only(), "power"_a = py::none(), "intra"_a = py::none(), "l2"_a = py::none(),
           "ridge"_a = 0.0);
  py::class_<Normalisation>(module, "Normalisation")
      .def_readonly("power", &Normalisation::power)
      .def_readonly("intra", &Normalisation::intra)
      .def_readonly("l2", &Normalisation::l2);
  module.attr("DEFAULTS") =
      py::dict("fisher"_a = defaults::kFisher, "vlad"_a = defaults::kVlad,
               "histogram"_a = defaults::kHistogram, "sparse_coding"_a = defaults::kSparseCoding,
               "unit_length"_a = defaults::kUnitLength);
}

}  // namespace

void bind_encoders(py::module_& module) {
  bind_options(module);
  py::class_<Encoder>(module, "Encoder")
      .def_property_readonly("width", &Encoder::width)
      .def_property_readonly("size", &Encoder::size)
      .def("encode", encode, "sets"_a, "weights"_a, "places"_a, "out"_a.noconvert(), "number"_a,
           "threads"_a)
      .def("vector", vector, "set"_a, "number"_a, "threads"_a, "weights"_a = py::none(),
           "places"_a = py::none())
      .def("statistics", statistics, "piece"_a, "weights"_a, "number"_a, "threads"_a)
      .def("finish", finish, "total"_a)
      .def("in_cells", in_cells, "grids"_a);
  bind_factories(module.def_submodule("encoders"));
}

}  // namespace fishercore::bindings
