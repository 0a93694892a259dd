// The steps of learning.
#include "bindings/bindings.hpp"

namespace fishercore::bindings {
namespace {

template <class Model>
void bind_statistics(py::module_& module) {
  module.def(
      "learning_statistics",
      [](const Model& model, const py::array& array, Index number, int threads,
         const std::optional<Indices>& pick) {
        const Descriptors set = set_view(array, number, if_given(pick));
        return to_python(
            without_gil([&] { return learning_statistics(model, set, interruptible(threads)); }));
      },
      "model"_a, "descriptors"_a, "number"_a, "threads"_a, "pick"_a = py::none());
}

}  // namespace

void bind_learning(py::module_& module) {
  bind_statistics<Codebook>(module);
  bind_statistics<Dictionary>(module);
  bind_statistics<HybridDictionary>(module);
  module.def(
      "gmm_statistics",
      [](const Gmm& gmm, const py::array& array, Index top_k, Index number, int threads) {
        const Descriptors set = set_view(array, number);
        return to_python(without_gil(
            [&] { return learning_statistics(gmm, set, top_k, interruptible(threads)); }));
      },
      "gmm"_a, "descriptors"_a, "top_k"_a, "number"_a, "threads"_a);
  module.def(
      "read_descriptors",
      [](const py::array& array, std::optional<Floats> out, Index number, int threads,
         const std::optional<Indices>& pick) {
        const Descriptors set = set_view(array, number, if_given(pick));
        float* rows = out ? output_view(*out, set.count * set.width) : nullptr;
        without_gil([&] { read_descriptors(set, rows, interruptible(threads)); });
      },
      "descriptors"_a, "out"_a.noconvert(), "number"_a, "threads"_a, "pick"_a = py::none());
  module.def(
      "supervised_codes",
      [](const SupervisedCoder& coder, const py::array& array, const Indices& pick, int threads) {
        const Descriptors set = set_view(array, 0, &pick);
        Floats codes({set.count, code_count(coder)});
        without_gil([&, out = codes.mutable_data()] {
          supervised_codes(coder, set, out, interruptible(threads));
        });
        return codes;
      },
      "coder"_a, "descriptors"_a, "pick"_a, "threads"_a);
  module.def(
      "coder_gradient",
      [](const Floats& codes, const py::array& array, const Indices& pick, const Indices& owners,
         const Floats& upstream, int threads) {
        if (owners.size() != pick.size()) throw py::value_error("each picked row needs an owner");
        const Descriptors set = set_view(array, 0, &pick);
        const Matrix values = matrix_view(codes), gradients = matrix_view(upstream);
        return to_python(without_gil([&, sets = owners.data()] {
          return coder_gradient(values, set, sets, gradients, interruptible(threads));
        }));
      },
      "codes"_a, "descriptors"_a, "pick"_a, "owners"_a, "upstream"_a, "threads"_a);
  module.def(
      "update_atoms",
      [](const Floats& atoms, const Floats& moments) {
        const Matrix current = matrix_view(atoms), sums = matrix_view(moments);
        Floats updated({current.rows, current.columns});
        without_gil([&, out = updated.mutable_data()] { update_atoms(current, sums, out); });
        return updated;
      },
      "atoms"_a, "moments"_a);
}

}  // namespace fishercore::bindings
