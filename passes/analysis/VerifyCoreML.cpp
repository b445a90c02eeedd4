//===- VerifyCoreML.cpp - Checks Core ML's rules --------------------------===//

#include "lib/model/Containers.h"
#include "lib/model/Gate.h"
#include "lib/model/OpenModels.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_VERIFYCOREMLPASS
#include "passes/analysis/VerifyCoreML.h.inc"

namespace {

CoreMLFaults findFaults(ModuleOp program) {
  const Specification *model = modelHolding(program);
  if (!model)
    return findCoreMLFaults(program);
  // Stages take their passes in turn, so a pipeline is ready at its last.
  return model->programs().back() == program
             ? faultsOf(*model, program.getLoc())
             : CoreMLFaults();
}

struct VerifyCoreMLPass : impl::VerifyCoreMLPassBase<VerifyCoreMLPass> {
  void runOnOperation() override {
    markAllAnalysesPreserved();
    ModuleOp program = getOperation();
    if (isLowered(program)) {
      emitError(
          program.getLoc(),
          "cannot check a program that has been lowered; expected MIL ops");
      return signalPassFailure();
    }
    for (const CoreMLFault &fault : findFaults(program)) {
      reportFaults({fault},
                   [](const CoreMLFault &one, const std::string &text) {
                     emitError(one.loc, text);
                   });
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace mil
