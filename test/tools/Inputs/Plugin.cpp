//===- Plugin.cpp - The smallest pass plugin ------------------------------===//

#include "dialect/Ops.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

namespace {

struct CountOps : PassWrapper<CountOps, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CountOps)

  StringRef getArgument() const override { return "test-count-ops"; }
  void runOnOperation() override {
    int count = 0;
    getOperation().walk([&](mil::MILOp) { ++count; });
    emitRemark(getOperation().getLoc()) << count << " MIL ops";
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "test", "1",
          [] { PassRegistration<CountOps>(); }};
}
