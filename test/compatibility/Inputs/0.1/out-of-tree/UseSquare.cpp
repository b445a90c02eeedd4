//===- UseSquare.cpp - A pass outside the tree ----------------------------===//

#include "UseSquare.h"

#include "dialect/Builder.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

/// mul(x, x) -> square(x)
static LogicalResult useSquare(mil::MulOp op, PatternRewriter &rewriter) {
  if (op.getX() != op.getY())
    return rewriter.notifyMatchFailure(op, "the factors differ");
  mil::Builder builder(rewriter, op.getLoc());
  // Unlike the rewriter's own, this hands the value's name on.
  mil::replace(rewriter, op, builder.unary<mil::SquareOp>(op.getX()));
  return success();
}

namespace {
struct UseSquare : PassWrapper<UseSquare, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(UseSquare)

  StringRef getArgument() const override { return "use-square"; }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(useSquare);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

void registerUseSquare() { PassRegistration<UseSquare>(); }

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "use-square", "1", registerUseSquare};
}
