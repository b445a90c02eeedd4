//===- Lowering.h - From mil to linalg on tensors -------------------------===//
//
// docs/architecture.md lists the forms that the lowering may produce, which are
// all that the code generator understands.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_LOWERING_LOWERING_H
#define MIL_PASSES_LOWERING_LOWERING_H

#include "dialect/AttributeNames.h"
#include "dialect/Ops.h"

namespace mil {

struct LoweringOptions {
  /// Whether each op's result must be rounded to fp16. If not, that rounding is
  /// an `arith.truncf fastmath<contract>`, which later steps may drop.
  bool roundResults = false;
  /// Leaves weights (blobs and `constexpr_*` ops) and fused attention as they
  /// are, for the code generator. Their results and operands are used as they
  /// stand, through an `unrealized_conversion_cast` where signedness differs.
  bool keepForCodegen = false;
};

/// Adds the upstream dialects that the lowering creates.
void insertLoweredDialects(mlir::DialectRegistry &registry);

/// Rewrites `function` in place. Integers become signless. A state becomes a
/// tensor argument, whose final value is appended to the results.
mlir::LogicalResult lowerToLinalg(mlir::func::FuncOp function,
                                  const LoweringOptions &options);

} // namespace mil

#endif // MIL_PASSES_LOWERING_LOWERING_H
