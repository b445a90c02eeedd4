//===- Trace.h - Following views back through the program -----------------===//

#ifndef MIL_PASSES_TRANSFORMS_VIEWS_TRACE_H
#define MIL_PASSES_TRANSFORMS_VIEWS_TRACE_H

#include "dialect/Canonicalize.h"
#include "passes/transforms/views/View.h"

namespace mil {

/// Whether `stepBack` can follow a view through this kind of op.
bool isViewOp(mlir::Operation *op);
/// Whether the permutation moves elements, and not just axes of extent 1.
bool movesElements(llvm::ArrayRef<int64_t> shape,
                   llvm::ArrayRef<int64_t> permutation);

/// Whether the arguments alone show that all parts have one extent.
bool hasEqualParts(SplitOp op);

/// `x` and `c`, if `op` is `x * c` or `x / (1 / c)` for a finite constant.
std::optional<std::pair<mlir::Value, double>> matchScaling(mlir::Operation *op);

/// The same elements, in the operand of the op that gives the view's source.
std::optional<View> stepBack(const View &view);
/// The view and each step back from it. With `throughScale` one of the steps
/// may be a scaling, which then shows in `View::scale`.
llvm::SmallVector<View, 0> trace(const View &view, bool throughScale = false);
/// The last step of the trace.
View origin(const View &view);
/// The first step of the trace that is past a scaling, or else the view.
View pastScaling(const View &view);
/// The first step of the trace that is past all tiles.
View pastTiles(const View &view);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_VIEWS_TRACE_H
