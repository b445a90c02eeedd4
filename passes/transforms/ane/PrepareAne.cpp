//===- PrepareAne.cpp - The pipeline for the Neural Engine ----------------===//

#include "dialect/Ops.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "passes/transforms/ane/CastFp16.h"
#include "passes/transforms/stabilize/SelfCheck.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL
#include "passes/transforms/MergeDuplicates.h.inc"
#define GEN_PASS_DECL
#include "passes/transforms/ane/ChannelsFirst.h.inc"
#define GEN_PASS_DECL
#include "passes/transforms/attention/SplitAttention.h.inc"
#define GEN_PASS_DECL
#define GEN_PASS_DEF_PREPAREANEPASS
#include "passes/transforms/ane/FixAne.h.inc"

namespace {
struct PrepareAnePass : impl::PrepareAnePassBase<PrepareAnePass> {
  using Base::Base;

  void runOnOperation() override {
    auto list = [](const auto &option) {
      return SmallVector<std::string>(option.begin(), option.end());
    };
    auto check =
        SelfCheck::start(getArgument(), getOperation(), *inputs, tolerance);
    if (failed(check))
      return signalPassFailure();
    OpPassManager passes(ModuleOp::getOperationName(),
                         OpPassManager::Nesting::Implicit);
    passes.addPass(createCastFp16Step(**check, *keep));
    passes.addPass(createSplitAttentionPass(
        {.maxScoreBytes = maxScoreBytes, .layout = "einsum"}));
    passes.addPass(createChannelsFirstPass());
    // Last, since splitting turns boolean masks into -inf, and the layout makes
    // new convolutions and slices.
    passes.addPass(createFixAnePass(
        {.chip = chip, .skip = list(skip), .inputs = list(inputs)}));
    passes.addPass(createMergeDuplicatesPass());
    if (failed(runPipeline(passes, getOperation())) ||
        failed((*check)->finish()))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
