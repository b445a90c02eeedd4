//===- Emit.cpp - Prints a model's kernels --------------------------------===//

#include "tools/mil-run/Emit.h"

#include "lib/engine/Step.h"
#include "lib/model/RandomWeights.h"
#include "lib/support/Status.h"

using namespace mlir;

namespace mil {

static LogicalResult printProgram(ModuleOp program, const Flags &flags) {
  const EngineOptions &options = flags.engine;
  if (options.randomWeights &&
      failed(fillRandomWeights(program, *options.randomWeights)))
    return failure();
  func::FuncOp function = selectFunction(program, options.function);
  return function
             ? emitKernels(function, options.jit, *flags.emit, llvm::outs())
             : failure();
}

absl::Status printKernels(const Flags &flags) {
  absl::StatusOr<Engine::Models> models = Engine::loadModels(flags.models);
  MIL_RETURN_IF_ERROR(models.status());
  for (const std::shared_ptr<LoadedModel> &loaded : *models)
    MIL_RETURN_IF_ERROR(loaded->use([&](Model &model) {
      return success(llvm::all_of(model.programs(), [&](ModuleOp program) {
        return succeeded(printProgram(program, flags));
      }));
    }));
  return absl::OkStatus();
}

} // namespace mil
