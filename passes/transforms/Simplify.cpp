//===- Simplify.cpp - Passes that only remove ops -------------------------===//

#include "dialect/Canonicalize.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_REMOVEDEADOPSPASS
#define GEN_PASS_DEF_REMOVENOOPSPASS
#define GEN_PASS_DEF_FOLDCASTSPASS
#define GEN_PASS_DEF_MERGERESHAPESPASS
#include "passes/transforms/Simplify.h.inc"

namespace {

struct RemoveDeadOpsPass : impl::RemoveDeadOpsPassBase<RemoveDeadOpsPass> {
  void runOnOperation() override { removeDeadOps(getOperation()); }
};

struct RemoveNoOpsPass : impl::RemoveNoOpsPassBase<RemoveNoOpsPass> {
  void runOnOperation() override {
    if (failed(applyPatterns(getOperation(), populateNoOpPatterns)))
      signalPassFailure();
  }
};

struct FoldCastsPass : impl::FoldCastsPassBase<FoldCastsPass> {
  void runOnOperation() override {
    if (failed(applyPatterns(getOperation(), populateCastPatterns)))
      signalPassFailure();
  }
};

struct MergeReshapesPass : impl::MergeReshapesPassBase<MergeReshapesPass> {
  void runOnOperation() override {
    if (failed(applyPatterns(getOperation(), populateReshapePatterns)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
