//===- Types.h - MIL's view of MLIR types ---------------------------------===//

#ifndef MIL_DIALECT_TYPES_H
#define MIL_DIALECT_TYPES_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil {

mlir::Type toElementType(mlir::MLIRContext *context, DType type);
/// Takes an element type, a tensor type or a state type.
std::optional<DType> toDType(mlir::Type type);
mlir::RankedTensorType typeOf(mlir::MLIRContext *context, const Tensor &tensor);

/// These three take a value that is a tensor, or a state that holds one.
mlir::RankedTensorType tensorTypeOf(mlir::Value value);
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) {
  return tensorTypeOf(value).getShape();
}
inline int64_t rankOf(mlir::Value value) {
  return tensorTypeOf(value).getRank();
}
inline mlir::Type elementTypeOf(mlir::Value value) {
  return tensorTypeOf(value).getElementType();
}

/// A valid axis, counted from the front.
inline int64_t positiveAxis(int64_t axis, int64_t rank) {
  return axis < 0 ? axis + rank : axis;
}

/// The type as `program(1.3)` spells it, or with `scalarsAsTensors` as 1.0
/// does.
std::string spell(mlir::Type type, bool scalarsAsTensors = false);

} // namespace mil

#endif // MIL_DIALECT_TYPES_H
