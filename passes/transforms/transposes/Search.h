//===- Search.h - Finding where a transpose should go ---------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_SEARCH_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_SEARCH_H

#include "dialect/extents/ExtentAnalysis.h"
#include "passes/transforms/Cost.h"
#include "passes/transforms/transposes/Weights.h"

namespace mil {

/// Changes the layout of the ops around `op`, if that costs less; see
/// `foldTransposes`. Since the cost falls each time, repeating this must end.
mlir::LogicalResult moveTranspose(TransposeOp op, WeightTransposer &weights,
                                  ExtentAnalysis &extents,
                                  std::optional<Accounting> accounting,
                                  mlir::PatternRewriter &rewriter);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_SEARCH_H
