//===- ShortTensors.h - The tensors that may compute shapes ---------------===//

#ifndef MIL_DIALECT_EXTENTS_SHORTTENSORS_H
#define MIL_DIALECT_EXTENTS_SHORTTENSORS_H

#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"

namespace mil {

/// Whether the analysis of extents, and so type inference, reads the elements
/// of such a value. Shapes are short, and longer tensors are data.
inline bool isShort(mlir::Type type) {
  constexpr int64_t mostElements = 32;
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || !tensor.getElementType().isIntOrFloat() || !toDType(tensor))
    return false;
  int64_t count = productOf(tensor.getShape());
  return isKnown(count) && count <= mostElements;
}

} // namespace mil

#endif // MIL_DIALECT_EXTENTS_SHORTTENSORS_H
