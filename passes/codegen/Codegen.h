//===- Codegen.h - From a function to kernels and a plan ------------------===//

#ifndef MIL_PASSES_CODEGEN_CODEGEN_H
#define MIL_PASSES_CODEGEN_CODEGEN_H

#include "lib/execution/Executable.h"
#include "passes/codegen/plan/Unit.h"

namespace mil::codegen {

/// `cpu` is as for `findTarget`; an unknown one is a diagnostic.
mlir::FailureOr<CodegenOptions> optionsFor(mlir::MLIRContext *context,
                                           std::string_view cpu,
                                           Precision precision);

struct PlannedFunction {
  /// Holds the prepared function, to which `compiled` refers.
  mlir::OwningOpRef<mlir::ModuleOp> prepared;
  CompiledFunction compiled;
};

/// Prepares a copy of `function`, and plans it.
mlir::FailureOr<PlannedFunction> planFunction(mlir::func::FuncOp function,
                                              Precision precision,
                                              const CodegenOptions &options);

/// Plans `function`, which may be prepared already, and prints the plan.
mlir::LogicalResult printPlan(mlir::func::FuncOp function, std::string_view cpu,
                              Precision precision, llvm::raw_ostream &stream);

/// Adds the dialects that planning creates.
void insertDialects(mlir::DialectRegistry &registry);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_CODEGEN_H
