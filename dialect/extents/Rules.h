//===- Rules.h - What each op does to extents -----------------------------===//
//
// A rule gives null for what it cannot tell, so an op needs none to be handled
// soundly.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_DIALECT_EXTENTS_RULES_H
#define MIL_DIALECT_EXTENTS_RULES_H

#include "dialect/extents/ExtentAnalysis.h"
#include "lib/tensor/DType.h"

namespace mil {

/// The extents of each result, or of none. With `learns`, what the op demands
/// of its operands is assumed from now on.
llvm::SmallVector<Exprs, 1> inferExtents(ExtentAnalysis &analysis,
                                         mlir::Operation *op, bool learns);

/// The elements of a result that is short, or none.
Exprs inferElements(ExtentAnalysis &analysis, mlir::OpResult result);

/// The integers that a type holds without a gap.
Interval exactRange(DType type);

} // namespace mil

#endif // MIL_DIALECT_EXTENTS_RULES_H
