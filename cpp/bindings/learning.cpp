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
        return without_gil(
            threads, [&](const Execution& on) { return learning_statistics(model, set, on); });
      },
      "model"_a, "descriptors"_a, "number"_a, "threads"_a, "pick"_a = py::none());
}

void bind_statistics_class(py::module_& module) {
  const auto copy_of = [](const Doubles& array) {
    return std::vector<double>(array.data(), array.data() + array.size());
  };
  py::class_<Statistics>(module, "Statistics")
      .def_readonly("count", &Statistics::count)
      .def_readonly("objective", &Statistics::objective)
      .def_property_readonly("mass",
                             [](const py::object& self) {
                               const std::vector<double>& mass =
                                   self.cast<const Statistics&>().mass;
                               return Doubles(static_cast<Index>(mass.size()), mass.data(), self);
                             })
      .def_property_readonly("terms",
                             [](const py::object& self) {
                               const Statistics& own = self.cast<const Statistics&>();
                               return Doubles({own.mass.size(), own.terms.size() / own.mass.size()},
                                              own.terms.data(), self);
                             })
      .def("__add__",
           [](Statistics total, const Statistics& other) { return std::move(total += other); })
      .def(py::pickle(
          [](const py::object& self) {
            const Statistics& own = self.cast<const Statistics&>();
            return py::make_tuple(own.count, own.weight, own.objective, self.attr("mass"),
                                  self.attr("terms"), own.mass_is_max);
          },
          [copy_of](const py::tuple& state) {
            return Statistics{state[0].cast<double>(),           state[1].cast<double>(),
                              state[2].cast<double>(),           copy_of(state[3].cast<Doubles>()),
                              copy_of(state[4].cast<Doubles>()), state[5].cast<bool>()};
          }));
}

/// Binds one of the products of fishercore/products.hpp. `shape` gives that of its result.
template <class Product, class Shape>
void bind_product(py::module_& module, const char* name, Product product, Shape shape) {
  module.def(
      name,
      [=](const py::array& array, const Floats& origin, const Floats& other, int threads) {
        const Descriptors X = set_view(array, 0);
        const Matrix matrix = matrix_view(other);
        if (origin.size() != X.width) throw py::value_error("the origin has another width");
        Floats result(shape(X, matrix));
        without_gil(threads, [&, center = origin.data(), out = result.mutable_data()](
                                 const Execution& on) { product(X, center, matrix, out, on); });
        return result;
      },
      "X"_a, "origin"_a, "other"_a, "threads"_a);
}

}  // namespace

void bind_learning(py::module_& module) {
  bind_statistics_class(module);
  bind_product(module, "row_products", row_products,
               [](const Descriptors& X, Matrix W) { return std::vector<Index>{X.count, W.rows}; });
  bind_product(module, "weighted_row_sums", weighted_row_sums,
               [](const Descriptors& X, Matrix G) { return std::vector<Index>{G.rows, X.width}; });
  module.def(
      "centred_moments",
      [](const py::array& array, const Floats& origin, int threads) {
        const Descriptors set = set_view(array, 0);
        if (origin.size() != set.width) throw py::value_error("the origin has another width");
        return without_gil(threads, [&, center = origin.data()](const Execution& on) {
          return centred_moments(set, center, on);
        });
      },
      "descriptors"_a, "origin"_a, "threads"_a);
  bind_statistics<Codebook>(module);
  bind_statistics<Dictionary>(module);
  bind_statistics<HybridDictionary>(module);
  module.def(
      "gmm_statistics",
      [](const Gmm& gmm, const py::array& array, Index top_k, Index number, int threads) {
        const Descriptors set = set_view(array, number);
        return without_gil(
            threads, [&](const Execution& on) { return learning_statistics(gmm, set, top_k, on); });
      },
      "gmm"_a, "descriptors"_a, "top_k"_a, "number"_a, "threads"_a);
  module.def(
      "read_descriptors",
      [](const py::array& array, std::optional<Floats> out, Index number, int threads,
         const std::optional<Indices>& pick) {
        const Descriptors set = set_view(array, number, if_given(pick));
        float* rows = out ? output_view(*out, set.count * set.width) : nullptr;
        without_gil(threads, [&](const Execution& on) { read_descriptors(set, rows, on); });
      },
      "descriptors"_a, "out"_a.noconvert(), "number"_a, "threads"_a, "pick"_a = py::none());
  module.def(
      "supervised_codes",
      [](const SupervisedCoder& coder, const py::array& array, const Indices& pick, int threads) {
        const Descriptors set = set_view(array, 0, &pick);
        Floats codes({set.count, code_count(coder)});
        without_gil(threads, [&, out = codes.mutable_data()](const Execution& on) {
          supervised_codes(coder, set, out, on);
        });
        return codes;
      },
      "coder"_a, "descriptors"_a, "pick"_a, "threads"_a);
  module.def(
      "coder_gradient",
      [](const Floats& codes, const py::array& array, const Indices& pick, const Indices& set_of,
         const Floats& upstream, int threads) {
        if (set_of.size() != pick.size()) throw py::value_error("each picked row needs a set");
        const Descriptors set = set_view(array, 0, &pick);
        const Matrix values = matrix_view(codes), gradients = matrix_view(upstream);
        return without_gil(threads, [&, sets = set_of.data()](const Execution& on) {
          return coder_gradient(values, set, sets, gradients, on);
        });
      },
      "codes"_a, "descriptors"_a, "pick"_a, "set_of"_a, "upstream"_a, "threads"_a);
  module.def(
      "update_atoms",
      [](const Floats& atoms, Doubles moments, int sweeps, Index first_free) {
        const Matrix current = matrix_view(atoms);
        if (moments.size() != current.rows * (current.columns + current.rows) || first_free < 0) {
          throw py::value_error("the moments must have a row [U'X, U'U] for each atom");
        }
        Floats updated({current.rows, current.columns});
        without_gil(
            1, [&, sums = moments.mutable_data(), out = updated.mutable_data()](const Execution&) {
              update_atoms(current, sums, sweeps, first_free, out);
            });
        return updated;
      },
      "atoms"_a, "moments"_a.noconvert(), "sweeps"_a, "first_free"_a);
}

}  // namespace fishercore::bindings
