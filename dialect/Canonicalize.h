//===- Canonicalize.h - Rewrites that always simplify ---------------------===//
//
// Together they are the dialect's canonicalization patterns. None reads a large
// weight, adds an op other than a constant, or changes the type of a value.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_CANONICALIZE_H
#define MIL_DIALECT_CANONICALIZE_H

#include "dialect/Ops.h"
#include "mlir/IR/PatternMatch.h"

namespace mil {

/// Removes ops that give back an operand, such as `identity` and `x * 1`.
void populateNoOpPatterns(mlir::RewritePatternSet &patterns);
/// Removes casts that lose nothing and gain nothing.
void populateCastPatterns(mlir::RewritePatternSet &patterns);
/// Merges chains of `reshape`, `squeeze`, `expand_dims` and `flatten2d`.
void populateReshapePatterns(mlir::RewritePatternSet &patterns);
/// Composes chains of `transpose`.
void populateTransposePatterns(mlir::RewritePatternSet &patterns);

/// Whether `op`, which may be null, only gives its first operand a new shape.
bool isReshape(mlir::Operation *op);
/// Whether a `reshape` with a constant `shape` can give this type, whatever its
/// operand: -1 stands for one extent at most, 0 has another meaning, and the
/// others are int32.
bool isReshapeTarget(mlir::RankedTensorType type);
/// The permutation of `op`, which may be null, counted from the front.
std::optional<llvm::SmallVector<int64_t>> permutationOf(TransposeOp op);

} // namespace mil

#endif // MIL_DIALECT_CANONICALIZE_H
