//===- Arrays.cpp - Tensors to and from NumPy -----------------------------===//

#include "lib/python/Arrays.h"

#include "fmt/format.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace mil::python {

static nb::dlpack::dtype dlpackTypeOf(DType type) {
  using Code = nb::dlpack::dtype_code;
  Code code = type == DType::Bool     ? Code::Bool
              : isFloat(type)         ? Code::Float
              : isSignedInteger(type) ? Code::Int
                                      : Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(bitWidth(type)), 1};
}

/// The types that both MIL and NumPy have.
static constexpr DType commonTypes[] = {
    DType::Fp16,  DType::Fp32,   DType::Fp64,   DType::Bool,
    DType::Int8,  DType::Int16,  DType::Int32,  DType::Int64,
    DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};

Tensor toTensor(const std::string &name, nb::handle array) {
  using View = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
  if (View view; nb::try_cast(array, view, /*convert=*/false))
    for (DType type : commonTypes)
      if (dlpackTypeOf(type) == view.dtype())
        return Tensor::view(
            type, Shape(view.shape_ptr(), view.shape_ptr() + view.ndim()),
            view.data(), std::make_shared<View>(view));

  nb::object dtype = array.attr("dtype");
  if (nb::cast<std::string>(dtype.attr("kind")) != "U")
    throw nb::type_error(
        fmt::format("'{}' holds {} values; expected real numbers, booleans or "
                    "strings",
                    name, nb::str(dtype).c_str())
            .c_str());
  Tensor strings(DType::String, nb::cast<Shape>(array.attr("shape")));
  std::ranges::move(nb::cast<std::vector<std::string>>(
                        array.attr("ravel")().attr("tolist")()),
                    strings.as<std::string>().begin());
  return strings;
}

TensorMap toTensors(const nb::dict &arrays) {
  TensorMap tensors;
  for (auto [key, array] : arrays) {
    std::string name = nb::str(key).c_str();
    tensors[name] = toTensor(name, array);
  }
  return tensors;
}

nb::object toArray(const Tensor &tensor) {
  DType type = tensor.dtype();
  if (type == DType::String) {
    nb::list strings;
    for (const std::string &text : tensor.as<std::string>())
      strings.append(toString(text));
    return nb::module_::import_("numpy")
        .attr("array")(strings, "U")
        .attr("reshape")(tensor.shape());
  }
  if (std::ranges::count(commonTypes, type) == 0)
    return toArray(tensor.cast(isFloat(type)           ? DType::Fp32
                               : isSignedInteger(type) ? DType::Int8
                                                       : DType::UInt8));
  nb::capsule owner(new Tensor(tensor), [](void *kept) noexcept {
    delete static_cast<Tensor *>(kept);
  });
  std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(tensor.bytes(), shape.size(), shape.data(),
                                owner, nullptr, dlpackTypeOf(type))
      .cast();
}

nb::object toNumpyType(DType type) {
  return toArray(Tensor(type, {0})).attr("dtype");
}

nb::object toString(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(
      text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

} // namespace mil::python
