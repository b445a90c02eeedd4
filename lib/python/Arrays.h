//===- Arrays.h - Tensors to and from NumPy -------------------------------===//

#ifndef MIL_LIB_PYTHON_ARRAYS_H
#define MIL_LIB_PYTHON_ARRAYS_H

#include "lib/tensor/Tensor.h"

#include <nanobind/nanobind.h>

namespace mil::python {

/// Views a C-contiguous, aligned NumPy array, and keeps it alive. Strings are
/// copied. Raises TypeError, naming `name`, for elements that MIL lacks.
Tensor toTensor(const std::string &name, nanobind::handle array);
TensorMap toTensors(const nanobind::dict &arrays);

/// A writable array that shares the tensor's elements. Types that NumPy lacks
/// are widened.
nanobind::object toArray(const Tensor &tensor);
/// The `dtype` that such an array has.
nanobind::object toNumpyType(DType type);

/// A model's text need not be valid UTF-8.
nanobind::object toString(std::string_view text);

} // namespace mil::python

#endif // MIL_LIB_PYTHON_ARRAYS_H
