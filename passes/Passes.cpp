//===- Passes.cpp - Registration of passes and dialects -------------------===//

#include "passes/Passes.h"

#include "dialect/Ops.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/Passes.h"

namespace mil {

#include "passes/AllPasses.h.inc"

void registerPasses() {
  registerDefinedPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerSCCPPass();
  mlir::registerStripDebugInfoPass();
}

// A dialect costs nothing until something loads it.
void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<MILDialect>();
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
}

} // namespace mil
