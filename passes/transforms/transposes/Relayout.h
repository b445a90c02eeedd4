//===- Relayout.h - How an op can work in another layout ------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_RELAYOUT_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_RELAYOUT_H

#include "passes/transforms/transposes/Layout.h"

namespace mil {

/// A way to compute an op's results in one layout from operands in others.
struct Relayout {
  llvm::SmallVector<std::pair<mlir::OpOperand *, Layout>, 2> operands;
  Layout results;
  /// Takes the values of `operands`, in their layouts.
  std::function<llvm::SmallVector<mlir::Value>(Builder &, mlir::ValueRange)>
      build;
};

/// A request that `op` take `operand` in `layout`, or give its results so if
/// `operand` is null. The answer may place axes of extent 1 elsewhere.
struct LayoutRequest {
  mlir::Operation *op;
  mlir::OpOperand *operand;
  Layout layout;

  mlir::Value value() const {
    return operand ? operand->get() : op->getResult(0);
  }
};

std::optional<Relayout> planRelayout(const LayoutRequest &request);

/// The part of `planRelayout` for `matmul`, `linear` and `einsum`.
std::optional<Relayout> planProductRelayout(const LayoutRequest &request);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_RELAYOUT_H
