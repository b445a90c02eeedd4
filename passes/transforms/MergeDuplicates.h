//===- MergeDuplicates.h - Stores equal weights once ----------------------===//

#ifndef MIL_PASSES_TRANSFORMS_MERGEDUPLICATES_H
#define MIL_PASSES_TRANSFORMS_MERGEDUPLICATES_H

#include "dialect/Ops.h"

namespace mil {

/// Points all constants whose blobs have equal contents at the first of them.
mlir::LogicalResult mergeEqualWeights(mlir::ModuleOp program);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_MERGEDUPLICATES_H
