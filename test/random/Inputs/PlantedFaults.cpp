//===- PlantedFaults.cpp - A plugin with faults for the checker to find ---===//

#include "dialect/Builder.h"
#include "dialect/Program.h"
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

struct AbortOnSparse : PassWrapper<AbortOnSparse, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AbortOnSparse)

  StringRef getArgument() const override { return "test-abort-on-sparse"; }

  void runOnOperation() override {
    getOperation().walk([](mil::ConstexprLutToSparseOp) { std::abort(); });
  }
};

/// Multiplies the first output by the largest of some ones, which changes
/// no number.
void addOnes(ModuleOp program, ArrayRef<int64_t> shape) {
  Operation *end = mil::defaultFunction(program).front().getTerminator();
  OpBuilder builder(end);
  mil::Builder build(builder, end->getLoc());
  Value first = end->getOperand(0);
  if (!isa<RankedTensorType>(first.getType()) ||
      !isa<FloatType>(mil::elementTypeOf(first)))
    return;
  Value ones = build.create<mil::FillOp>(
      {{"shape", build.integers(shape)},
       {"value", build.scalar(1, mil::elementTypeOf(first))}});
  Value one = build.create<mil::ReduceMaxOp>({{"x", ones}});
  Value same = build.binary<mil::MulOp>(first, one);
  same.setType(first.getType());
  end->setOperand(0, same);
}

struct AddRank6 : PassWrapper<AddRank6, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AddRank6)

  StringRef getArgument() const override { return "test-add-rank-6"; }

  void runOnOperation() override {
    addOnes(getOperation(), {1, 1, 1, 1, 1, 1});
  }
};

struct AddWildSize : PassWrapper<AddWildSize, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AddWildSize)

  StringRef getArgument() const override { return "test-add-wild-size"; }

  void runOnOperation() override {
    addOnes(getOperation(), {1 << 24, 1 << 24});
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "planted-faults", "1", [] {
            PassRegistration<ComposeTransposes>();
            PassRegistration<AbortOnTile>();
            PassRegistration<AbortOnSparse>();
            PassRegistration<AddRank6>();
            PassRegistration<AddWildSize>();
          }};
}
