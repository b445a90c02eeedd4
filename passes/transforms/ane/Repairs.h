//===- Repairs.h - The rewrite for each lint rule that has one ------------===//

#ifndef MIL_PASSES_TRANSFORMS_ANE_REPAIRS_H
#define MIL_PASSES_TRANSFORMS_ANE_REPAIRS_H

#include "dialect/Builder.h"
#include "passes/lint/Rules.h"

namespace mil {

/// Rewrites the op of a hit, or declines. It erases no other op that the same
/// rule can hit, and may leave dead ops. Fails if it cannot read or save a
/// weight.
using Repair = mlir::LogicalResult(mlir::RewriterBase &rewriter,
                                   mlir::Operation *op, lint::Chip chip);

// RepairOps.cpp
Repair replaceWithoutPath, splitArgmax, padByConcat, spellEpsilon;

// RepairProducts.cpp
Repair splitKernel, splitBatch, flattenLinear, scaleAfterProduct,
    scaleAroundProduct;

// CutProducts.cpp
Repair cutProduct;

// RepairShapes.cpp
Repair lowerRank, squareRows, sliceAlongHeight;

/// Raises what is below `finiteMask` to it, for this use of a mask alone.
mlir::LogicalResult raiseMask(mlir::OpOperand &use);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ANE_REPAIRS_H
