//===- Positions.h - Positions from an input, not a length ----------------===//

#ifndef MIL_PASSES_TRANSFORMS_CACHE_POSITIONS_H
#define MIL_PASSES_TRANSFORMS_CACHE_POSITIONS_H

#include "dialect/extents/ExtentAnalysis.h"

namespace mil {

/// Makes each op that uses `total` as a number, rather than as an extent, take
/// it as `position + tokens`. What still reads `total` afterwards only gives
/// tensors their shapes, so the axes of that extent can grow to `capacity`.
mlir::LogicalResult movePositions(mlir::func::FuncOp function,
                                  ExtentAnalysis &extents,
                                  mlir::AffineExpr total, mlir::Value position,
                                  int64_t tokens, int64_t capacity);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_CACHE_POSITIONS_H
