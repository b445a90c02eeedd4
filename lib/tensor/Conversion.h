//===- Conversion.h - A user's array in the type that a model takes -------===//

#ifndef MIL_LIB_TENSOR_CONVERSION_H
#define MIL_LIB_TENSOR_CONVERSION_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

namespace mil {

/// Floats may round or overflow to other floats. Otherwise a number that `type`
/// cannot hold is an error, which starts with `what`: `input 'x' holds ...`.
absl::StatusOr<Tensor> convertInput(std::string_view what, const Tensor &value,
                                    DType type);

} // namespace mil

#endif // MIL_LIB_TENSOR_CONVERSION_H
