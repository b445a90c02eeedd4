//===- Narrowing.h - Which fp32 ops can compute in fp16 -------------------===//

#ifndef MIL_PASSES_NUMERICS_NARROWING_H
#define MIL_PASSES_NUMERICS_NARROWING_H

#include "passes/numerics/Ranges.h"

namespace mil {

/// Whether `op` computes on fp32 tensors. Casts and constants do not.
bool computesInFp32(mlir::Operation *op);

/// Whether the operand is fp32, and becomes fp16 when its op does.
bool narrowsWithOp(mlir::OpOperand &operand);

/// Records that `op` is in fp32 for a reason, so that later passes leave it so.
/// The mark is a suffix of the op's `name`, which every container keeps.
void markKeptInFp32(mlir::Operation *op);
bool isKeptInFp32(mlir::Operation *op);
/// Marks the ops that are in fp32 though nothing in the text says why.
void markRemainingFp32(mlir::Operation *root);

class Narrowing {
public:
  /// `ranges` may be empty, and must outlive this.
  Narrowing(mlir::Operation *root, const RangeMap &ranges);

  /// Why an op that computes in fp32 has to go on doing so; empty if it need
  /// not.
  llvm::StringRef findObstacle(mlir::Operation *op);

  /// Uses of masks that are too low for fp16. They are no obstacle, provided
  /// that they are raised to `finiteMask`.
  llvm::ArrayRef<mlir::OpOperand *> masksToRaise() const {
    return masks.getArrayRef();
  }

private:
  NumberRange rangeOfConstant(mlir::Value value);

  const RangeMap &ranges;
  llvm::DenseMap<mlir::Value, NumberRange> constants;
  llvm::DenseSet<mlir::Operation *> indexArithmetic;
  llvm::SetVector<mlir::OpOperand *> masks;
  /// The values that one of those is part of.
  llvm::DenseSet<mlir::Value> masked;
};

} // namespace mil

#endif // MIL_PASSES_NUMERICS_NARROWING_H
