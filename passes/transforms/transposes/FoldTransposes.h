//===- FoldTransposes.h - Removing transposes -----------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_FOLDTRANSPOSES_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_FOLDTRANSPOSES_H

#include "dialect/Ops.h"

namespace mil {

/// Cancels transposes, or absorbs them into the ops around them.
mlir::LogicalResult foldTransposes(mlir::func::FuncOp function);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_FOLDTRANSPOSES_H
