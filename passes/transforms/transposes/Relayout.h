//===- Relayout.h - How an op can work in another layout ------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_RELAYOUT_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_RELAYOUT_H

#include "passes/transforms/Cost.h"
#include "passes/transforms/transposes/Layout.h"

namespace mil {

class ExtentAnalysis;

/// A way to compute an op's results in one layout from operands in others.
struct Relayout {
  llvm::SmallVector<std::pair<mlir::OpOperand *, Layout>, 2> operands;
  Layout results;
  /// Takes the values of `operands`, in their layouts.
  std::function<llvm::SmallVector<mlir::Value>(Builder &, mlir::ValueRange)>
      build;
  /// What the new ops cost more than the old, and the same for arithmetic on
  /// extents, which layers share.
  Cost cost, sharedCost;
  /// An op that gives an operand, and that `build` does the work of too.
  mlir::Operation *absorbed = nullptr;
};

/// What a `linear` becomes when its features are not wanted last.
enum class LinearForm : uint8_t {
  /// A `matmul`, and an `add` of the bias. Either end can change layout alone.
  Matmul,
  /// A `conv` of width 1, which keeps the bias. Both ends change.
  Conv,
  /// As `Matmul`, or else a product that gives heads; see Heads.h.
  Heads,
};

/// A request that `op` take `operand` in `layout`, or give its results so if
/// `operand` is null. The answer may place axes of extent 1 elsewhere.
struct LayoutRequest {
  mlir::Operation *op;
  mlir::OpOperand *operand;
  Layout layout;
  LinearForm form = LinearForm::Matmul;
  ExtentAnalysis *extents = nullptr;

  mlir::Value value() const {
    return operand ? operand->get() : op->getResult(0);
  }
};

std::optional<Relayout> planRelayout(const LayoutRequest &request);

/// The part of `planRelayout` for products and fused attention.
std::optional<Relayout> planProductRelayout(const LayoutRequest &request);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_RELAYOUT_H
