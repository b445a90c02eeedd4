//===- Folds.h - The rewrites of --mil-fold-extents -----------------------===//
//
// Each gives whether it changed the op, before which the rewriter stands. None
// builds more ops than it frees, and none erases another than its own.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EXTENTS_FOLDS_H
#define MIL_PASSES_TRANSFORMS_EXTENTS_FOLDS_H

#include "passes/transforms/extents/FoldExtents.h"
#include "passes/transforms/extents/Holders.h"

namespace mil {

/// What the rewrites of one walk over a function share.
struct ExtentSweep {
  ExtentSweep(mlir::func::FuncOp function, const FoldExtentsOptions &options)
      : options(options),
        extents(function, {.learnsFromChecks = !options.keepsChecks}),
        holders(extents), rewriter(function.getContext(), &extents) {}

  FoldExtentsOptions options;
  ExtentAnalysis extents;
  Holders holders;
  mlir::IRRewriter rewriter;
};

/// Takes an op for which `isReshape` holds.
bool foldReshape(ExtentSweep &sweep, mlir::Operation *op);
/// Takes a `slice_by_index` or a `slice_by_size`.
bool foldSlice(ExtentSweep &sweep, mlir::Operation *op);
bool joinSlices(ExtentSweep &sweep, ConcatOp op);
/// Takes an element-wise op or an attention.
bool dropExpansions(ExtentSweep &sweep, mlir::Operation *op);
bool dropDecidedSelect(ExtentSweep &sweep, SelectOp op);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EXTENTS_FOLDS_H
