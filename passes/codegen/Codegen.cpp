//===- Codegen.cpp - From a function to kernels and a plan ----------------===//

#include "passes/codegen/Codegen.h"

#include "lib/support/Status.h"
#include "passes/codegen/PrepareCpu.h"
#include "passes/codegen/planner/Planner.h"

using namespace mlir;

namespace mil::codegen {

FailureOr<CodegenOptions> optionsFor(MLIRContext *context, std::string_view cpu,
                                     Precision precision) {
  absl::StatusOr<Target> target = findTarget(cpu);
  if (!target.ok())
    return LogicalResult(
        emitError(UnknownLoc::get(context), messageOf(target.status())));
  return CodegenOptions{*target, precision == Precision::Fast};
}

FailureOr<PlannedFunction> planFunction(func::FuncOp function,
                                        Precision precision,
                                        const CodegenOptions &options) {
  FailureOr<OwningOpRef<ModuleOp>> prepared =
      prepareForCodegen(function, precision);
  if (failed(prepared))
    return failure();
  FailureOr<CompiledFunction> compiled =
      Planner(function.getContext(), options)
          .run(cast<func::FuncOp>((*prepared)->getBody()->front()),
               function.getFunctionType());
  if (failed(compiled))
    return failure();
  return PlannedFunction{std::move(*prepared), std::move(*compiled)};
}

} // namespace mil::codegen
