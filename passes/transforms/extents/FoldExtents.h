//===- FoldExtents.h - Folds the arithmetic on extents --------------------===//

#ifndef MIL_PASSES_TRANSFORMS_EXTENTS_FOLDEXTENTS_H
#define MIL_PASSES_TRANSFORMS_EXTENTS_FOLDEXTENTS_H

#include "dialect/Ops.h"

namespace mil {

struct FoldExtentsOptions {
  /// Relies on no op's demands on its operands, so that inputs whose extents
  /// disagree are still refused. For an engine, which must report them. Ops on
  /// data stay for their checks, even if their results are no longer used.
  bool keepsChecks = false;
};

/// `--mil-fold-extents` on one function. It reads no weight.
mlir::LogicalResult foldExtents(mlir::func::FuncOp function,
                                const FoldExtentsOptions &options = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_EXTENTS_FOLDEXTENTS_H
