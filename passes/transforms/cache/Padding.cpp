//===- Padding.cpp - Whether unused tokens can reach a result -------------===//

#include "passes/transforms/cache/Padding.h"

#include "dialect/Canonicalize.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "dialect/ops/Checks.h"
#include "passes/transforms/Rewriting.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

namespace {

class PaddingCheck {
public:
  PaddingCheck(ExtentAnalysis &extents, AffineExpr total)
      : extents(extents), total(total) {}

  LogicalResult run(func::FuncOp function);

private:
  bool isPadded(Value value, int64_t axis) {
    return extents.extentOf(value, positiveAxis(axis, rankOf(value))) == total;
  }
  int64_t paddedAxes(Value value) {
    return isa<RankedTensorType>(value.getType())
               ? llvm::count(extents.extentsOf(value), total)
               : 0;
  }
  /// The number of elements in the fixed axes before each padded one.
  Extents runsOf(Value value);
  LogicalResult checkExtents(Operation *op);
  /// Why `op`, which has a padded operand, would see the padding; or empty.
  StringRef findObstacle(Operation *op);
  void propagate(Operation *op);

  ExtentAnalysis &extents;
  AffineExpr total;
  /// Values that a mask has gone into, along a padded axis.
  DenseSet<Value> masked;
  /// Values that are zero in the padding.
  DenseSet<Value> vanishing;
};

} // namespace

static LogicalResult refuse(Operation *op, StringRef reason) {
  return emitOpError(op,
                     fmt::format("cannot make the cache static: {}", reason));
}

Extents PaddingCheck::runsOf(Value value) {
  Extents runs{1};
  for (AffineExpr extent : extents.extentsOf(value))
    if (extent == total)
      runs.push_back(1);
    else
      runs.back() = multiplyExtents(runs.back(), *constantOf(extent));
  return runs;
}

LogicalResult PaddingCheck::checkExtents(Operation *op) {
  for (Value result : op->getResults())
    if (isa<RankedTensorType>(result.getType()))
      for (AffineExpr extent : extents.extentsOf(result))
        if (extent != total && !constantOf(extent))
          return refuse(
              op,
              fmt::format("it has the extent {}; expected a fixed one, or {}",
                          extents.spell(extent), extents.spell(total)));
  return success();
}

StringRef PaddingCheck::findObstacle(Operation *op) {
  constexpr StringLiteral mixes = "it would mix in the cache's unused tokens";
  constexpr StringLiteral unmasked =
      "no mask reaches it, so it would attend to the cache's unused tokens";
  auto unless = [](bool isSafe, StringRef obstacle) {
    return isSafe ? StringRef() : obstacle;
  };
  if (isa<func::ReturnOp>(op))
    return "an output's shape depends on the number of cached tokens";
  if (!hasKnownParameters(op) || op->getNumRegions() != 0)
    return mixes;
  Value x = op->getOperand(0);
  if (isReshape(op))
    return unless(runsOf(x) == runsOf(op->getResult(0)), mixes);
  // Their results' extents show that they join or part other axes.
  if (op->hasTrait<Elementwise>() ||
      isa<CastOp, IdentityOp, SelectOp, TransposeOp, ShapeOp, FillLikeOp,
          BandPartOp, TileOp, ConcatOp, StackOp, SplitOp, SliceByIndexOp,
          SliceBySizeOp, LinearOp, QuantizeOp, DequantizeOp>(op))
    return {};
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([&](SoftmaxOp softmax) {
        return unless(!isPadded(x, *softmax.getAxisValue()) ||
                          masked.contains(x),
                      unmasked);
      })
      .Case([&](ScaledDotProductAttentionOp attention) {
        return unless(!isPadded(attention.getKey(), -2) ||
                          masked.contains(attention.getAttnMask()),
                      unmasked);
      })
      .Case([&](MatmulOp matmul) {
        return unless(!isPadded(x, *matmul.getTransposeXValue() ? -2 : -1) ||
                          vanishing.contains(x) ||
                          vanishing.contains(matmul.getY()),
                      mixes);
      })
      .Case([&](GatherOp gather) {
        return unless(!isPadded(x, *gather.getAxisValue()), mixes);
      })
      .Case([&](CumsumOp sum) {
        return unless(!isPadded(x, *sum.getAxisValue()) ||
                          !*sum.getReverseValue(),
                      mixes);
      })
      .Case<LayerNormOp, ReduceMeanOp, ReduceSumOp, ReduceSumSquareOp,
            ReduceMaxOp, ReduceMinOp, ReduceL2NormOp>([&](auto reduce) {
        return unless(
            llvm::none_of(sortedAxes(reduce.getAxesValue(), rankOf(x)),
                          [&](int64_t axis) { return isPadded(x, axis); }),
            mixes);
      })
      .Default(StringRef(mixes));
}

void PaddingCheck::propagate(Operation *op) {
  if (op->getNumResults() == 0 || !paddedAxes(op->getResult(0)))
    return;
  auto reads = [&](const DenseSet<Value> &values) {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return values.contains(value); });
  };
  if (reads(masked) && !isa<FillLikeOp>(op))
    masked.insert_range(op->getResults());
  auto softmax = dyn_cast<SoftmaxOp>(op);
  if (softmax
          ? isPadded(softmax, *softmax.getAxisValue())
          : reads(vanishing) &&
                (isReshape(op) ||
                 isa<CastOp, IdentityOp, MulOp, TransposeOp, SplitOp,
                     SliceByIndexOp, SliceBySizeOp, QuantizeOp, DequantizeOp>(
                     op)))
    vanishing.insert_range(op->getResults());
}

LogicalResult PaddingCheck::run(func::FuncOp function) {
  auto hasPadding = [&](Value value) { return paddedAxes(value) != 0; };
  masked.insert_range(
      llvm::make_filter_range(function.getArguments(), hasPadding));
  auto check = [&](Operation *op) -> WalkResult {
    if (failed(checkExtents(op)))
      return failure();
    if (llvm::none_of(op->getOperands(), hasPadding))
      return success();
    if (StringRef obstacle = findObstacle(op); !obstacle.empty())
      return refuse(op, obstacle);
    propagate(op);
    return success();
  };
  return failure(function.getBody().walk(check).wasInterrupted());
}

LogicalResult checkPadding(func::FuncOp function, ExtentAnalysis &extents,
                           AffineExpr total) {
  return PaddingCheck(extents, total).run(function);
}

} // namespace mil
