//===- Optimize.cpp - The pipeline for the fewest ops ---------------------===//

#include "dialect/Canonicalize.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/FoldConstants.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "passes/transforms/attention/Attention.h"
#include "passes/transforms/extents/FoldExtents.h"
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

/// The steps that put several ops in the place of several, and so need an
/// accounting, are left out if there is none.
using Plan = std::optional<Accounting>;

/// Every step but the one for transposes.
LogicalResult simplify(ModuleOp program, Plan plan) {
  if (failed(forEachFunction(program, [](func::FuncOp function) {
        return foldExtents(function);
      })))
    return failure();
  // Attention goes first: it takes in scales that would otherwise be folded.
  if (plan && failed(forEachFunction(program, [&](func::FuncOp function) {
        return mergeAttention(function, {.accounting = plan});
      })))
    return failure();
  if (failed(foldConstants(program)) ||
      failed(applyPatterns(program, populateLocalPatterns)) ||
      failed(fuseLayerNorms(program)) || failed(mergeDuplicates(program)))
    return failure();
  if (plan)
    shortenRotary(program, *plan);
  return foldIntoProducts(program);
}

LogicalResult settle(ModuleOp program, Plan plan) {
  // Real models settle in a handful.
  constexpr int maxRounds = 64;
  OperationFingerPrint last(program);
  auto changed = [&] {
    OperationFingerPrint previous =
        std::exchange(last, OperationFingerPrint(program));
    return previous != last;
  };
  for (int round = 0; round < maxRounds; ++round) {
    if (failed(simplify(program, plan)))
      return failure();
    // Moving transposes can hide a pattern, so it waits for the other steps.
    if (changed())
      continue;
    if (plan && failed(forEachFunction(program, [&](func::FuncOp function) {
          return foldTransposes(function, plan);
        })))
      return failure();
    if (!changed())
      return success();
  }
  emitWarning(
      UnknownLoc::get(program.getContext()),
      fmt::format("--mil-optimize stopped after {} rounds; the model is "
                  "valid, and another run may simplify it further",
                  maxRounds));
  return success();
}

bool raisesACount(ModuleOp source, ModuleOp result) {
  return llvm::any_of(
      llvm::zip(source.getOps<func::FuncOp>(), result.getOps<func::FuncOp>()),
      [](auto functions) {
        Cost change = Cost::within(std::get<1>(functions));
        change -= Cost::within(std::get<0>(functions));
        return change.raisesACount();
      });
}

struct OptimizePass : impl::OptimizePassBase<OptimizePass> {
  void runOnOperation() override {
    ModuleOp program = getOperation();
    OwningOpRef<ModuleOp> source = program.clone();
    // Each plan is more careful than the one before.
    for (Plan plan :
         {Plan(Accounting::Amortized), Plan(Accounting::Strict), Plan()}) {
      if (failed(settle(program, plan)))
        return signalPassFailure();
      if (!raisesACount(*source, program))
        return;
      OwningOpRef<ModuleOp> copy = source->clone();
      program.getBodyRegion().takeBody(copy->getBodyRegion());
    }
  }
};

} // namespace
} // namespace mil
