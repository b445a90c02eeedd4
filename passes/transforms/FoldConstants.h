//===- FoldConstants.h - Computes ops on constants ahead of time ----------===//

#ifndef MIL_PASSES_TRANSFORMS_FOLDCONSTANTS_H
#define MIL_PASSES_TRANSFORMS_FOLDCONSTANTS_H

#include "dialect/Ops.h"

namespace mil {

/// A constant of this size takes less room in a model than the op it replaces.
constexpr int64_t smallConstantBytes = 256;

/// Replaces ops whose results are known with constants, and narrows the types
/// that follow from them, in a function or a whole program. Compressed weights
/// stay compressed, and no fold adds more than `maxGrowth` bytes of weights.
mlir::LogicalResult foldConstants(mlir::Operation *root,
                                  int64_t maxGrowth = smallConstantBytes);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_FOLDCONSTANTS_H
