//===- FoldTransposes.h - Removing transposes -----------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_FOLDTRANSPOSES_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_FOLDTRANSPOSES_H

#include "passes/transforms/Cost.h"

namespace mil {

/// Cancels transposes, or absorbs them into the ops around them. With an
/// accounting it adds no op to do so; without, only bytes count.
mlir::LogicalResult foldTransposes(mlir::func::FuncOp function,
                                   std::optional<Accounting> accounting = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_FOLDTRANSPOSES_H
