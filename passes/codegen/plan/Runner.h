//===- Runner.h - Calls of a plan whose kernels are linked ----------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_RUNNER_H
#define MIL_PASSES_CODEGEN_PLAN_RUNNER_H

#include "lib/runtime/Interpreter.h"
#include "passes/codegen/plan/CompiledFunction.h"

#include <mutex>

namespace mil::codegen {

/// Turns the runtime's failures into diagnostics, and indices into labels.
class Runner {
public:
  /// The weights must be loaded. Failures with no place of their own are
  /// reported at `loc`.
  Runner(CompiledFunction compiled, runtime::ThreadPool &pool,
         mlir::Location loc);

  const CompiledFunction &getCompiled() const { return compiled; }
  mlir::FailureOr<std::vector<Tensor>>
  run(llvm::ArrayRef<Tensor> arguments,
      std::vector<runtime::LaunchTiming> *timings = nullptr);

private:
  mlir::LogicalResult report(const runtime::RunFailure &failure) const;

  CompiledFunction compiled;
  mlir::Location loc;
  runtime::Interpreter interpreter;
  std::mutex mutex;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_RUNNER_H
