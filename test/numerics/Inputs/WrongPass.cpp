//===- WrongPass.cpp - A plugin whose pass changes results ----------------===//

#include "dialect/Ops.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

namespace {

struct SwapSubtractions
    : PassWrapper<SwapSubtractions, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SwapSubtractions)

  StringRef getArgument() const override { return "test-swap-subtractions"; }

  void runOnOperation() override {
    getOperation().walk(
        [](mil::SubOp op) { op->setOperands({op.getY(), op.getX()}); });
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "wrong-pass", "1",
          [] { PassRegistration<SwapSubtractions>(); }};
}
