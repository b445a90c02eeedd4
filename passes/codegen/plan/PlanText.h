//===- PlanText.h - A plan, for people and for FileCheck ------------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_PLANTEXT_H
#define MIL_PASSES_CODEGEN_PLAN_PLANTEXT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/codegen/plan/CompiledFunction.h"
#include "passes/codegen/target/Target.h"

namespace mil::codegen {

/// docs/architecture.md explains the lines. `function` names the inputs and
/// outputs.
void writePlan(const CompiledFunction &compiled, mlir::func::FuncOp function,
               const Target &target, llvm::raw_ostream &stream);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_PLANTEXT_H
