//===- Runner.h - Runs a function for a pass ------------------------------===//

#ifndef MIL_PASSES_NUMERICS_RUNNER_H
#define MIL_PASSES_NUMERICS_RUNNER_H

#include "lib/execution/Executable.h"
#include "passes/numerics/Ranges.h"

namespace mil {

/// Gives the outputs and then the final states, and leaves its arguments as
/// they are. The function must outlive it.
using Runner =
    std::function<mlir::FailureOr<std::vector<Tensor>>(const Arguments &)>;

mlir::FailureOr<Runner> makeRunner(mlir::func::FuncOp function,
                                   Precision precision,
                                   const Compiler &compiler);
/// With the host's compiler, or with the reference evaluator if there is none
/// or it refuses the function.
mlir::FailureOr<Runner> makeRunner(mlir::func::FuncOp function,
                                   Precision precision);
/// The reference evaluator, rounding nothing to fp16: no `cast`, state or
/// output.
Runner makeUnroundedRunner(mlir::func::FuncOp function);

/// The outputs and then the states, with their names.
llvm::SmallVector<std::pair<mlir::Value, std::string>>
resultsOf(mlir::func::FuncOp function);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_RUNNER_H
