//===- PlantedFaults.cpp - A plugin with faults for the checker to find ---===//

#include "dialect/Builder.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace {

/// Composes the permutations in the wrong order. That is right if they commute,
/// and the result's type is checked, so only the values can tell.
LogicalResult composeBackwards(mil::TransposeOp op, PatternRewriter &rewriter) {
  auto inner = op.getX().getDefiningOp<mil::TransposeOp>();
  if (!inner)
    return failure();
  SmallVector<int64_t> first = *mil::matchInts(inner.getPerm()),
                       second = *mil::matchInts(op.getPerm()), order, shape;
  int64_t rank = mil::rankOf(op.getX());
  for (int64_t axis : first) {
    order.push_back(
        mil::positiveAxis(second[mil::positiveAxis(axis, rank)], rank));
    shape.push_back(mil::shapeOf(inner.getX())[order.back()]);
  }
  if (ArrayRef(shape) != mil::shapeOf(op.getResult()))
    return failure();
  mil::replace(
      rewriter, op,
      mil::Builder(rewriter, op.getLoc()).transpose(inner.getX(), order));
  return success();
}

struct ComposeTransposes
    : PassWrapper<ComposeTransposes, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ComposeTransposes)

  StringRef getArgument() const override { return "test-compose-transposes"; }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(composeBackwards);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

struct AbortOnTile : PassWrapper<AbortOnTile, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AbortOnTile)

  StringRef getArgument() const override { return "test-abort-on-tile"; }

  void runOnOperation() override {
    getOperation().walk([](mil::TileOp) { std::abort(); });
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "planted-faults", "1", [] {
            PassRegistration<ComposeTransposes>();
            PassRegistration<AbortOnTile>();
          }};
}
