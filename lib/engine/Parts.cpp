//===- Parts.cpp - Splits a loaded model ----------------------------------===//

#include "lib/engine/Parts.h"

#include "lib/package/Report.h"

using namespace mlir;

namespace mil {

absl::StatusOr<Engine::Models> splitModel(LoadedModel &model,
                                          const SplitOptions &options) {
  FailureOr<std::vector<OwningOpRef<ModuleOp>>> programs;
  MIL_RETURN_IF_ERROR(model.use([&](Model &whole) -> LogicalResult {
    if (whole.isPipeline())
      return failAt(UnknownLoc::get(&whole.context()),
                    "cannot split a pipeline; its stages are models that can "
                    "be split one by one");
    programs = splitProgram(whole.programs().front(), options);
    return success(succeeded(programs));
  }));
  Engine::Models parts;
  for (OwningOpRef<ModuleOp> &program : *programs) {
    // As copies of the model, the parts keep what it says of their features.
    auto part = model.edited([&](Model &copy) {
      ModuleOp target = copy.programs().front();
      target.getBodyRegion().takeBody(program->getBodyRegion());
      target->setAttrs((*program)->getAttrs());
      return success();
    });
    MIL_RETURN_IF_ERROR(part.status());
    parts.push_back(*part);
  }
  return parts;
}

} // namespace mil
