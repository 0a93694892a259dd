// The encoders.
#include "bindings/bindings.hpp"

namespace fishercore::bindings {
namespace {

using PoolingTuple = std::tuple<double, bool, bool, double>;

Pooling pooling_from(const PoolingTuple& tuple) {
  const auto [power, intra, l2, ridge] = tuple;
  return {power, intra, l2, ridge};
}

void encode(const Encoder& encoder, const std::vector<py::array>& arrays,
            const std::optional<std::vector<std::optional<Doubles>>>& weights, Floats out,
            Index number, int threads) {
  std::vector<Descriptors> sets;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    sets.push_back(
        set_view(arrays[i], number++, nullptr, weights ? if_given(weights->at(i)) : nullptr));
  }
  float* vectors = output_view(out, static_cast<Index>(sets.size()) * encoder.size());
  without_gil([&] { encoder.encode(sets, vectors, interruptible(threads)); });
}

py::tuple statistics(const Encoder& encoder, const py::array& piece,
                     const std::optional<Doubles>& weights, Index number, int threads) {
  const Descriptors set = set_view(piece, number, nullptr, if_given(weights));
  return to_python(without_gil([&] { return encoder.statistics(set, interruptible(threads)); }));
}

Floats finish(const Encoder& encoder, const py::tuple& total) {
  Floats vector(encoder.size());
  encoder.finish(statistics_from(total), vector.mutable_data());
  return vector;
}

}  // namespace

void bind_encoders(py::module_& module) {
  py::class_<Encoder>(module, "Encoder")
      .def_property_readonly("width", &Encoder::width)
      .def_property_readonly("size", &Encoder::size)
      .def("encode", encode, "sets"_a, "weights"_a, "out"_a.noconvert(), "number"_a, "threads"_a)
      .def("statistics", statistics, "piece"_a, "weights"_a, "number"_a, "threads"_a)
      .def("finish", finish, "total"_a);
  module.def(
      "fisher_encoder",
      [](const Gmm& gmm, Index top_k, bool weights, bool means, bool variances,
         const PoolingTuple& pooling) {
        return fisher_encoder(gmm, top_k, {weights, means, variances}, pooling_from(pooling));
      },
      "gmm"_a, "top_k"_a, "weights"_a, "means"_a, "variances"_a, "pooling"_a);
  module.def(
      "vlad_encoder",
      [](const Codebook& codebook, const PoolingTuple& pooling) {
        return vlad_encoder(codebook, pooling_from(pooling));
      },
      "codebook"_a, "pooling"_a);
  module.def(
      "bow_encoder",
      [](const Codebook& codebook, Index top_k, double beta, const PoolingTuple& pooling) {
        return bow_encoder(codebook, top_k, beta, pooling_from(pooling));
      },
      "codebook"_a, "top_k"_a, "beta"_a, "pooling"_a);
  module.def(
      "scfvc_encoder",
      [](const Dictionary& dictionary, const PoolingTuple& pooling) {
        return scfvc_encoder(dictionary, pooling_from(pooling));
      },
      "dictionary"_a, "pooling"_a);
  module.def(
      "hscfvc_encoder",
      [](const HybridDictionary& hybrid, bool discriminative, bool residual,
         const PoolingTuple& pooling) {
        return hscfvc_encoder(hybrid, {discriminative, residual}, pooling_from(pooling));
      },
      "hybrid"_a, "discriminative"_a, "residual"_a, "pooling"_a);
  module.def(
      "supc_encoder",
      [](const SupervisedCoder& coder, const PoolingTuple& pooling) {
        return supc_encoder(coder, pooling_from(pooling));
      },
      "coder"_a, "pooling"_a);
}

}  // namespace fishercore::bindings
