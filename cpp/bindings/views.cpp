// Between NumPy arrays and the library's views and results.
#include "bindings/bindings.hpp"
#include "runtime/checks.hpp"
#include "runtime/memory.hpp"

namespace fishercore::bindings {
namespace {

std::optional<Element> element_of(const py::dtype& dtype) {
  if (dtype.byteorder() == '=' || dtype.byteorder() == '|' || dtype.byteorder() == '<') {
    if (dtype.char_() == 'f') return Element::float32;
    if (dtype.char_() == 'd') return Element::float64;
    if (dtype.char_() == 'e') return Element::float16;
    if (dtype.char_() == 'B') return Element::uint8;
  }
  return std::nullopt;
}

/// An array that takes over the vector's memory.
template <class T>
py::array_t<T> adopt(std::vector<T>&& values) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const auto size = static_cast<Index>(owned->size());
  const py::capsule owner(owned.get(),
                          [](void* held) { delete static_cast<std::vector<T>*>(held); });
  return py::array_t<T>(size, owned.release()->data(), owner);
}

}  // namespace

Matrix matrix_view(const Floats& array) {
  if (array.ndim() == 1) return {array.data(), 1, array.shape(0)};
  if (array.ndim() != 2) refuse("expected a 1-D or 2-D array, not ", array.ndim(), "-D");
  return {array.data(), array.shape(0), array.shape(1)};
}

bool reads_in_place(const py::array& array, std::optional<Index> width) {
  return array.ndim() == 2 && array.shape(0) > 0 &&
         array.shape(1) == width.value_or(array.shape(1)) && array.strides(1) == array.itemsize() &&
         element_of(array.dtype()) && (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_);
}

Descriptors set_view(const py::array& array, Index number, const Indices* pick,
                     const Doubles* weights) {
  if (array.ndim() != 2 ||
      (array.size() > 0 && array.shape(1) > 1 && array.strides(1) != array.itemsize())) {
    refuse_set(number, "must be a 2-D array with contiguous rows");
  }
  const std::optional<Element> element = element_of(array.dtype());
  if (!element)
    throw py::type_error("the cores take native float32, float64, float16 or uint8 descriptors");
  Descriptors set{array.data(), array.shape(0), array.shape(1), array.strides(0), *element};
  set.number = number;
  if (pick) {
    const auto is_row = [&](std::int64_t row) { return row >= 0 && row < array.shape(0); };
    set.pick = pick->data();
    set.count = pick->size();
    if (!std::all_of(set.pick, set.pick + set.count, is_row)) refuse("a picked row does not exist");
  }
  if (weights) {
    if (weights->ndim() != 1 || weights->size() != set.count) {
      refuse_set(number, "needs a 1-D array of ", set.count,
                 " weights, one for each descriptor, not ", weights->size());
    }
    set.weights = weights->data();
  }
  return set;
}

float* output_view(Floats& array, Index size) {
  if (array.size() != size) refuse("out must hold ", size, " numbers, not ", array.size());
  return array.mutable_data();
}

Floats recycled_array(Index rows, Index columns) {
  constexpr Index kLeastFloats = 1 << 14, kMostFloats = 1 << 23;
  constexpr std::size_t kMostSpares = 4;
  if (rows * columns < kLeastFloats || rows * columns > kMostFloats) return Floats({rows, columns});
  const auto size = static_cast<std::size_t>(rows * columns);
  // The GIL guards the spares. They are never destroyed, as arrays may outlive the module.
  static auto& spares = *new std::vector<Buffer<float>>(kMostSpares);
  const auto fits = [&](const Buffer<float>& spare) {
    return spare.size() >= size && spare.size() <= 2 * size;
  };
  const auto spare = std::find_if(spares.begin(), spares.end(), fits);
  auto buffer = spare == spares.end() ? std::make_unique<Buffer<float>>(size + size / 4)
                                      : std::make_unique<Buffer<float>>(std::move(*spare));
  const py::capsule owner(buffer.get(), [](void* held) {
    const std::unique_ptr<Buffer<float>> freed(static_cast<Buffer<float>*>(held));
    // It takes an empty place, or else that of the oldest.
    const auto place = std::find_if(spares.begin(), spares.end() - 1,
                                    [](const auto& other) { return other.empty(); });
    std::rotate(spares.begin(), place, place + 1);
    spares.front() = std::move(*freed);
  });
  return Floats({rows, columns}, buffer.release()->data(), owner);
}

py::tuple to_python(SparseCodes codes) {
  return py::make_tuple(adopt(std::move(codes.values)), adopt(std::move(codes.indices)),
                        adopt(std::move(codes.starts)));
}

}  // namespace fishercore::bindings
