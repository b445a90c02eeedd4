//===- FlexibleTypes.h - Types that leave an extent open ------------------===//

#ifndef MIL_DIALECT_FLEXIBLETYPES_H
#define MIL_DIALECT_FLEXIBLETYPES_H

#include "mlir/IR/BuiltinTypes.h"

namespace mil {

/// Whether `type` is a tensor with a `?` among its extents.
inline bool isFlexible(mlir::Type type) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

} // namespace mil

#endif // MIL_DIALECT_FLEXIBLETYPES_H
