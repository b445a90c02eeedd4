//===- Canonicalize.cpp - Rewrites that always simplify -------------------===//

#include "dialect/Canonicalize.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace mil {

/// Replaces `op` with a value that holds the same elements, if the types agree.
static LogicalResult forward(Operation *op, Value value,
                             PatternRewriter &rewriter) {
  if (value.getType() != op->getResult(0).getType())
    return rewriter.notifyMatchFailure(op, "the result has another type");
  replace(rewriter, op, value);
  return success();
}

//===----------------------------------------------------------------------===//
// Ops that do nothing
//===----------------------------------------------------------------------===//

/// Whether broadcasting `x` with `other` leaves its shape alone at run time.
static bool broadcastsInto(Value other, Value x) {
  return rankOf(other) <= rankOf(x) &&
         llvm::all_of(llvm::zip(llvm::reverse(shapeOf(other)),
                                llvm::reverse(shapeOf(x))),
                      [](auto extents) {
                        auto [from, to] = extents;
                        return from == 1 ||
                               (from == to && ShapedType::isStatic(to));
                      });
}

template <typename Op, int Neutral, bool Commutes>
static LogicalResult dropNeutralOperand(Op op, PatternRewriter &rewriter) {
  auto isNeutral = [](Value constant, Value x) {
    return broadcastsInto(constant, x) && matchSplat(constant) == Neutral;
  };
  if (isNeutral(op.getY(), op.getX()))
    return forward(op, op.getX(), rewriter);
  if (Commutes && isNeutral(op.getX(), op.getY()))
    return forward(op, op.getY(), rewriter);
  return rewriter.notifyMatchFailure(op, "no operand is neutral");
}

static LogicalResult dropIdentity(IdentityOp op, PatternRewriter &rewriter) {
  return forward(op, op.getX(), rewriter);
}

static LogicalResult dropConcatOfOne(ConcatOp op, PatternRewriter &rewriter) {
  if (op.getValues().size() != 1)
    return rewriter.notifyMatchFailure(op, "joins several values");
  return forward(op, op.getValues().front(), rewriter);
}

static LogicalResult dropSplitIntoOne(SplitOp op, PatternRewriter &rewriter) {
  if (op->getNumResults() != 1)
    return rewriter.notifyMatchFailure(op, "makes several values");
  return forward(op, op.getX(), rewriter);
}

static LogicalResult dropSingleTile(TileOp op, PatternRewriter &rewriter) {
  if (matchSplat(op.getReps()) != 1)
    return rewriter.notifyMatchFailure(op, "repeats an axis");
  return forward(op, op.getX(), rewriter);
}

static LogicalResult dropEmptyPad(PadOp op, PatternRewriter &rewriter) {
  if (matchSplat(op.getPad()) != 0)
    return rewriter.notifyMatchFailure(op, "pads an axis");
  return forward(op, op.getX(), rewriter);
}

static LogicalResult dropDecidedSelect(SelectOp op, PatternRewriter &rewriter) {
  std::optional<double> condition = matchSplat(op.getCond());
  if (!condition)
    return rewriter.notifyMatchFailure(op, "the condition varies");
  Value chosen = *condition != 0 ? op.getA() : op.getB();
  if (!llvm::all_of(op->getOperands(), [&](Value operand) {
        return operand == chosen || broadcastsInto(operand, chosen);
      }))
    return rewriter.notifyMatchFailure(op, "broadcasts the chosen operand");
  return forward(op, chosen, rewriter);
}

void populateNoOpPatterns(RewritePatternSet &patterns) {
  patterns.add(dropNeutralOperand<AddOp, 0, true>)
      .add(dropNeutralOperand<SubOp, 0, false>)
      .add(dropNeutralOperand<MulOp, 1, true>)
      .add(dropNeutralOperand<RealDivOp, 1, false>)
      .add(dropNeutralOperand<PowOp, 1, false>)
      .add(dropIdentity)
      .add(dropConcatOfOne)
      .add(dropSplitIntoOne)
      .add(dropSingleTile)
      .add(dropEmptyPad)
      .add(dropDecidedSelect);
}

//===----------------------------------------------------------------------===//
// Casts
//===----------------------------------------------------------------------===//

/// Whether `to` holds every value of `from`.
static bool holds(DType to, DType from) {
  if (from == to || from == DType::Bool)
    return true;
  if (isFloat(from))
    return from == DType::Fp16 && to == DType::Fp32;
  int magnitudeBits = bitWidth(from) - isSignedInteger(from);
  if (to == DType::Fp16 || to == DType::Fp32)
    return magnitudeBits <= (to == DType::Fp16 ? 11 : 24);
  return isInteger(to) && (isSignedInteger(to) || isUnsignedInteger(from)) &&
         magnitudeBits <= bitWidth(to) - isSignedInteger(to);
}

static LogicalResult foldCast(CastOp op, PatternRewriter &rewriter) {
  if (succeeded(forward(op, op.getX(), rewriter)))
    return success();
  auto inner = op.getX().getDefiningOp<CastOp>();
  if (!inner)
    return rewriter.notifyMatchFailure(op, "not a pair of casts");
  DType source = *toDType(inner.getX().getType());
  DType middle = *toDType(inner.getType());
  DType target = *toDType(op.getType());
  // Narrowing rounds, and that rounding is part of the model's result.
  if (!holds(middle, source))
    return rewriter.notifyMatchFailure(op, "the inner cast loses values");
  // Out of range, a cast from an integer wraps and one from a float does not.
  if (isFloat(middle) != isFloat(source) && isInteger(target) &&
      !holds(target, source))
    return rewriter.notifyMatchFailure(op, "the casts overflow differently");
  rewriter.modifyOpInPlace(op, [&] { op.getXMutable().assign(inner.getX()); });
  return success();
}

void populateCastPatterns(RewritePatternSet &patterns) {
  patterns.add(foldCast);
}

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

bool isReshape(Operation *op) {
  return isa_and_present<ReshapeOp, SqueezeOp, ExpandDimsOp, Flatten2dOp>(op);
}

bool isReshapeTarget(RankedTensorType type) {
  return type.getRank() > 0 && type.getNumDynamicDims() <= 1 &&
         llvm::none_of(type.getShape(), [](int64_t extent) {
           return extent == 0 || extent > INT32_MAX;
         });
}

/// Whether `x`, reshaped to `type`, is certain to be `x`.
static bool isSameShape(Value x, RankedTensorType type) {
  return x.getType() == type &&
         (type.hasStaticShape() || isReshapeTarget(type));
}

/// Whether the op only adds or drops axes that are known to have extent 1.
static bool movesUnitAxes(Operation *op) {
  auto others = [](Value value) {
    return llvm::filter_to_vector(shapeOf(value),
                                  [](int64_t extent) { return extent != 1; });
  };
  return isa<SqueezeOp, ExpandDimsOp>(op) &&
         others(op->getOperand(0)) == others(op->getResult(0));
}

static void reshapeAnew(Operation *op, Value x, PatternRewriter &rewriter) {
  RankedTensorType type = tensorTypeOf(op->getResult(0));
  SmallVector<int64_t> shape(type.getShape());
  llvm::replace(shape, ShapedType::kDynamic, int64_t{-1});
  Builder build(rewriter, op->getLoc());
  replace(
      rewriter, op,
      build
          .create<ReshapeOp>({{"x", x}, {"shape", build.integers(shape)}}, type)
          ->getResults());
}

template <typename Op>
static LogicalResult mergeReshape(Op op, PatternRewriter &rewriter) {
  RankedTensorType type = tensorTypeOf(op.getResult());
  if (isSameShape(op.getX(), type))
    return forward(op, op.getX(), rewriter);
  Operation *inner = op.getX().getDefiningOp();
  if (!isReshape(inner))
    return rewriter.notifyMatchFailure(op, "not a pair of reshapes");
  Value x = inner->getOperand(0);
  if (isSameShape(x, type) ||
      (x.getType() == type && movesUnitAxes(inner) && movesUnitAxes(op)))
    return forward(op, x, rewriter);
  // The shape is spelled anew, since a 0 in it refers to the direct operand.
  if (!isReshapeTarget(type))
    return rewriter.notifyMatchFailure(op,
                                       "no constant shape gives the result");
  reshapeAnew(op, x, rewriter);
  return success();
}

/// With one unknown extent, -1 does the work of any shape arithmetic.
static LogicalResult makeShapeConstant(ReshapeOp op,
                                       PatternRewriter &rewriter) {
  if (isConstant(op.getShape()) ||
      !isReshapeTarget(tensorTypeOf(op.getResult())))
    return rewriter.notifyMatchFailure(op,
                                       "the shape is constant, or cannot be");
  reshapeAnew(op, op.getX(), rewriter);
  return success();
}

void populateReshapePatterns(RewritePatternSet &patterns) {
  patterns.add(mergeReshape<ReshapeOp>)
      .add(mergeReshape<SqueezeOp>)
      .add(mergeReshape<ExpandDimsOp>)
      .add(mergeReshape<Flatten2dOp>)
      .add(makeShapeConstant);
}

//===----------------------------------------------------------------------===//
// Transposes
//===----------------------------------------------------------------------===//

std::optional<SmallVector<int64_t>> permutationOf(TransposeOp op) {
  std::optional<SmallVector<int64_t>> axes =
      op ? matchInts(op.getPerm()) : std::nullopt;
  if (axes)
    for (int64_t &axis : *axes)
      axis = positiveAxis(axis, rankOf(op.getX()));
  return axes;
}

static LogicalResult mergeTranspose(TransposeOp op, PatternRewriter &rewriter) {
  std::optional<SmallVector<int64_t>> outer = permutationOf(op);
  if (outer && isIdentityPermutation(*outer))
    return forward(op, op.getX(), rewriter);
  auto source = op.getX().getDefiningOp<TransposeOp>();
  std::optional<SmallVector<int64_t>> inner = permutationOf(source);
  if (!outer || !inner)
    return rewriter.notifyMatchFailure(op, "not a pair of transposes");
  Value composed =
      Builder(rewriter, op.getLoc()).integers(applyPermutation(*inner, *outer));
  rewriter.modifyOpInPlace(op, [&] {
    op.getXMutable().assign(source.getX());
    op.getPermMutable().assign(composed);
  });
  return success();
}

void populateTransposePatterns(RewritePatternSet &patterns) {
  patterns.add(mergeTranspose);
}

void MILDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  populateNoOpPatterns(patterns);
  populateCastPatterns(patterns);
  populateReshapePatterns(patterns);
  populateTransposePatterns(patterns);
}

} // namespace mil
