//===- Step.h - One program or pipeline stage that an engine runs ---------===//

#ifndef MIL_LIB_ENGINE_STEP_H
#define MIL_LIB_ENGINE_STEP_H

#include "lib/engine/Engine.h"
#include "llvm/ADT/StringSet.h"

namespace mil {

class Step {
public:
  virtual ~Step() = default;

  /// Takes a conforming tensor for each of `arguments`, and gives one for each
  /// of `results`.
  virtual absl::StatusOr<std::vector<Tensor>>
  run(llvm::ArrayRef<Tensor> values) = 0;

  /// Times the kernels of such a call, if the step has any.
  virtual absl::StatusOr<std::vector<KernelEvent>>
  profile(llvm::ArrayRef<Tensor> values) {
    return std::vector<KernelEvent>();
  }

  /// Inputs and states.
  std::vector<Port> arguments;
  std::vector<Port> results;
  /// The names of the results that `EngineOptions::dump` asked for.
  std::vector<std::string> dumped;
  /// Those of them that are not outputs too. They must not reach a later step
  /// that has an input of the same name.
  llvm::StringSet<> inner;
};

/// The function that `name` picks, or null after reporting an error.
mlir::func::FuncOp selectFunction(mlir::ModuleOp program, llvm::StringRef name);

/// Call it from `owner->use`, which gives `model`. Null after an error.
std::unique_ptr<Step> makeProgramStep(std::shared_ptr<LoadedModel> owner,
                                      Model &model, mlir::ModuleOp program,
                                      const EngineOptions &options);

std::unique_ptr<Step> makeSuppressionStep(const Stage &stage);

} // namespace mil

#endif // MIL_LIB_ENGINE_STEP_H
