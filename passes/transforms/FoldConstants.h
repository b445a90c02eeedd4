//===- FoldConstants.h - Computes ops on constants ahead of time ----------===//

#ifndef MIL_PASSES_TRANSFORMS_FOLDCONSTANTS_H
#define MIL_PASSES_TRANSFORMS_FOLDCONSTANTS_H

#include "dialect/Ops.h"

namespace mil {

/// Replaces ops whose results are known with constants, and narrows the types
/// that follow from them. Compressed weights stay compressed, and the weights
/// do not grow.
mlir::LogicalResult foldConstants(mlir::func::FuncOp function);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_FOLDCONSTANTS_H
