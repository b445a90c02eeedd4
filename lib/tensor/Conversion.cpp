//===- Conversion.cpp - A user's array in the type that a model takes -----===//

#include "lib/tensor/Conversion.h"

#include "lib/support/Status.h"

#include <cmath>

namespace mil {

absl::StatusOr<Tensor> convertInput(std::string_view what, const Tensor &value,
                                    DType type) {
  if (value.dtype() == type)
    return value;
  if (value.dtype() == DType::String || type == DType::String)
    return invalid("{} holds {} values; expected {}", what,
                   nameOf(value.dtype()), nameOf(type));
  Tensor converted = value.cast(type);
  if (isFloat(type) && isFloat(value.dtype()))
    return converted;
  for (int64_t i = 0; i < value.size(); ++i)
    if (isFloat(type) ? !std::isfinite(converted.getFloat(i))
                      : converted.getFloat(i) != value.getFloat(i))
      return invalid("{} holds {} at element {}, which does not fit {}", what,
                     value.getFloat(i), i, nameOf(type));
  return converted;
}

} // namespace mil
