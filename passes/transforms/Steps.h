//===- Steps.h - The steps of --mil-optimize, as functions ----------------===//
//
// Each is described with its pass. FoldConstants.h, FoldTransposes.h,
// attention/Attention.h and dialect/Canonicalize.h declare the others.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STEPS_H
#define MIL_PASSES_TRANSFORMS_STEPS_H

#include "dialect/Ops.h"
#include "mlir/IR/PatternMatch.h"
#include "passes/transforms/Cost.h"

namespace mil {

void populateSlicePatterns(mlir::RewritePatternSet &patterns);
void populateActivationPatterns(mlir::RewritePatternSet &patterns);

void shortenRotary(mlir::ModuleOp program, Accounting accounting);
mlir::LogicalResult fuseLayerNorms(mlir::ModuleOp program);
mlir::LogicalResult foldIntoProducts(mlir::ModuleOp program);
mlir::LogicalResult mergeDuplicates(mlir::ModuleOp program);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STEPS_H
