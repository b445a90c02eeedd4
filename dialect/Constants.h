//===- Constants.h - Constants as host tensors ----------------------------===//

#ifndef MIL_DIALECT_CONSTANTS_H
#define MIL_DIALECT_CONSTANTS_H

#include "dialect/Ops.h"
#include "lib/tensor/Tensor.h"

namespace mil {

WeightStore &weightsOf(mlir::MLIRContext *context);

/// Whether `value` comes from `const` or from a `constexpr_*` op.
bool isConstant(mlir::Value value);
/// Whether `value` is such a constant, and every file that it needs exists.
bool isAvailable(mlir::Value value);

/// The elements of a dense attribute or a blob; read-only. Reports failures at
/// `user`.
mlir::FailureOr<Tensor> readTensor(mlir::TypedAttr value,
                                   mlir::Operation *user);
/// The elements of a `const`.
inline mlir::FailureOr<Tensor> readTensor(ConstOp op) {
  return readTensor(op.getVal(), op);
}

mlir::DenseElementsAttr toDenseAttr(mlir::MLIRContext *context,
                                    const Tensor &tensor);
/// A blob where coremltools would use one, else a dense attribute.
mlir::FailureOr<mlir::TypedAttr> storeTensor(mlir::Location loc,
                                             const Tensor &tensor);

/// The value of every element, if `value` is a small constant with only one.
std::optional<double> matchSplat(mlir::Value value);

} // namespace mil

#endif // MIL_DIALECT_CONSTANTS_H
