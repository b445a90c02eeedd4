//===- Optimize.cpp - The pipeline for the fewest ops ---------------------===//

#include "dialect/Canonicalize.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/FoldConstants.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "passes/transforms/attention/Attention.h"
#include "passes/transforms/transposes/FoldTransposes.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_OPTIMIZEPASS
#include "passes/transforms/Optimize.h.inc"

namespace {

LogicalResult forEachFunction(ModuleOp program,
                              function_ref<LogicalResult(func::FuncOp)> step) {
  for (auto function : program.getOps<func::FuncOp>())
    if (!function.isExternal() && failed(step(function)))
      return failure();
  return success();
}

void populateLocalPatterns(RewritePatternSet &patterns) {
  patterns.getContext()
      ->getLoadedDialect<MILDialect>()
      ->getCanonicalizationPatterns(patterns);
  populateSlicePatterns(patterns);
  populateActivationPatterns(patterns);
}

/// Every step but the one for transposes.
LogicalResult simplify(ModuleOp program) {
  // Attention goes first: it takes in scales that would otherwise be folded.
  return success(succeeded(forEachFunction(program,
                                           [](func::FuncOp function) {
                                             return mergeAttention(function);
                                           })) &&
                 succeeded(foldConstants(program)) &&
                 succeeded(applyPatterns(program, populateLocalPatterns)) &&
                 succeeded(fuseLayerNorms(program)) &&
                 succeeded(mergeDuplicates(program)) &&
                 succeeded(foldIntoProducts(program)));
}

struct OptimizePass : impl::OptimizePassBase<OptimizePass> {
  void runOnOperation() override {
    // Real models settle in a handful.
    constexpr int maxRounds = 64;
    ModuleOp program = getOperation();
    OperationFingerPrint last(program);
    auto changed = [&] {
      OperationFingerPrint previous =
          std::exchange(last, OperationFingerPrint(program));
      return previous != last;
    };
    for (int round = 0; round < maxRounds; ++round) {
      if (failed(simplify(program)))
        return signalPassFailure();
      // Moving transposes can hide a pattern, so it waits for the other steps.
      if (changed())
        continue;
      if (failed(forEachFunction(program, [](func::FuncOp function) {
            return foldTransposes(function);
          })))
        return signalPassFailure();
      if (!changed())
        return;
    }
    emitWarning(
        UnknownLoc::get(&getContext()),
        fmt::format("--mil-optimize stopped after {} rounds; the model is "
                    "valid, and another run may simplify it further",
                    maxRounds));
  }
};

} // namespace
} // namespace mil
