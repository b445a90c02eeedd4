//===- Forms.h - The IR that the planner understands ----------------------===//

#ifndef MIL_PASSES_CODEGEN_PLANNER_FORMS_H
#define MIL_PASSES_CODEGEN_PLANNER_FORMS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mil::codegen {

/// Whether each subscript is a sum of multiples of the loops, and a constant.
bool isLinear(mlir::AffineMap map);

/// Whether `loop` works on single elements, and so becomes one kernel.
bool isScalarLoop(mlir::scf::ForOp loop);

/// Reports the first op that has none of the forms in docs/architecture.md.
/// `function` must pass MLIR's own verifier.
mlir::LogicalResult verifyForms(mlir::func::FuncOp function);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLANNER_FORMS_H
