//===- Decompose.cpp - Spells out ops in simpler ones ---------------------===//

#include "lib/decompose/Decompose.h"

#include "dialect/Format.h"
#include "dialect/Names.h"
#include "lib/package/rules/Rules.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/RaiseOpset.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_DECOMPOSEPASS
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/transforms/Decompose.h.inc"

namespace {

/// An interface of fp16 has a program of ios15 read as ios16, whose `gather`
/// has other parameters.
bool isReadAsLaterOpset(ModuleOp program) {
  return rulesOf(findCoreMLFaults(program)).contains("opset");
}

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  using DecomposePassBase::DecomposePassBase;

  void runOnOperation() override {
    std::vector<StringRef> known = decomposableOps();
    for (const std::string &name : ops) {
      if (llvm::is_contained(known, name))
        continue;
      emitError(UnknownLoc::get(&getContext()),
                fmt::format("'{}' has no decomposition; expected one of {}",
                            name, fmt::join(known, ", ")));
      return signalPassFailure();
    }
    bool wasReadAsLater = isReadAsLaterOpset(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      decompose(function, [&](Operation *op) {
        return ops.empty() || llvm::is_contained(ops, kindOf(op));
      });
    for (Opset opset : {Opset::ios16, Opset::ios17, Opset::ios18}) {
      if (wasReadAsLater || !isReadAsLaterOpset(getOperation()))
        return;
      if (failed(requireOpset(getOperation(), opset,
                              "the new ops in a model with this interface")))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace mil
