//===- Search.h - Finding where a transpose should go ---------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_SEARCH_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_SEARCH_H

#include "passes/transforms/transposes/Weights.h"

namespace mil {

/// Changes the layout of the ops around `op`, if that leaves fewer elements to
/// transpose. Since that number falls each time, repeating this must end.
mlir::LogicalResult moveTranspose(TransposeOp op, WeightTransposer &weights,
                                  mlir::PatternRewriter &rewriter);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_SEARCH_H
