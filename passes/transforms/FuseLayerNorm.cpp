//===- FuseLayerNorm.cpp - Recognises layer norm --------------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_FUSELAYERNORMPASS
#include "passes/transforms/FuseLayerNorm.h.inc"

namespace {

using Axes = SmallVector<int64_t>;

/// The axes in the order given, counted from the front; all if absent.
std::optional<Axes> axesOf(Value operand, Value x) {
  if (!operand)
    return llvm::to_vector(llvm::seq<int64_t>(rankOf(x)));
  std::optional<Axes> axes = matchInts(operand);
  if (!axes || axes->empty())
    return std::nullopt;
  for (int64_t &axis : *axes)
    axis = positiveAxis(axis, rankOf(x));
  return axes;
}

struct Mean {
  Value x;
  Axes axes;

  bool operator==(const Mean &) const = default;
};

std::optional<Mean> matchMean(Value value) {
  auto op = value.getDefiningOp<ReduceMeanOp>();
  // Without keep_dims the mean would broadcast along other axes.
  std::optional<Axes> axes = op && op.getKeepDimsValue() == true
                                 ? axesOf(op.getAxes(), op.getX())
                                 : std::nullopt;
  if (!axes)
    return std::nullopt;
  llvm::sort(*axes);
  return Mean{op.getX(), *axes};
}

/// `x - mean(x)`
std::optional<Mean> matchCentred(Value value) {
  auto op = value ? value.getDefiningOp<SubOp>() : SubOp();
  std::optional<Mean> mean = op ? matchMean(op.getY()) : std::nullopt;
  return mean && mean->x == op.getX() ? mean : std::nullopt;
}

/// The base, if `value` is its `exponent`th power; else null.
Value matchPower(Value value, double exponent) {
  if (auto op = value.getDefiningOp<PowOp>();
      op && matchFloat(op.getY()) == exponent)
    return op.getX();
  if (auto op = value.getDefiningOp<SqrtOp>(); op && exponent == 0.5)
    return op.getX();
  if (auto op = value.getDefiningOp<SquareOp>(); op && exponent == 2)
    return op.getX();
  if (auto op = value.getDefiningOp<MulOp>();
      op && exponent == 2 && op.getX() == op.getY())
    return op.getX();
  return nullptr;
}

/// Rewrites `op`, which computes `centred * root`, where `root` is
/// `(variance + epsilon) ** exponent`.
LogicalResult fuse(Operation *op, Value centred, Value root, double exponent,
                   PatternRewriter &rewriter) {
  std::optional<Mean> mean = matchCentred(centred);
  if (!mean || !isa<FloatType>(elementTypeOf(centred)) ||
      mean->x.getType() != op->getResult(0).getType() || !root.hasOneUse())
    return rewriter.notifyMatchFailure(op, "does not scale a centred value");

  Value variance = matchPower(root, exponent);
  std::optional<double> epsilon = 0;
  if (auto rsqrt = root.getDefiningOp<RsqrtOp>(); rsqrt && exponent < 0) {
    variance = rsqrt.getX();
    epsilon = rsqrt.getEpsilonValue();
  }
  if (!variance || !epsilon)
    return rewriter.notifyMatchFailure(op, "does not divide by a root");
  if (auto add = variance.getDefiningOp<AddOp>()) {
    bool isFirst = isConstant(add.getX());
    std::optional<double> term = matchFloat(add->getOperand(!isFirst));
    if (!term)
      return rewriter.notifyMatchFailure(op, "epsilon is not one constant");
    *epsilon += *term;
    variance = add->getOperand(isFirst);
  }

  std::optional<Mean> spread = matchMean(variance);
  if (!spread || spread->axes != mean->axes ||
      matchCentred(matchPower(spread->x, 2)) != mean)
    return rewriter.notifyMatchFailure(op,
                                       "not the variance of the same value");
  Type element = elementTypeOf(centred);
  // A wider epsilon may be what guards an fp16 graph against dividing by 0.
  if (!(std::abs(roundTo(*toDType(element), *epsilon) - *epsilon) <=
        1e-3 * *epsilon))
    return rewriter.notifyMatchFailure(op,
                                       "the element type cannot hold epsilon");

  Builder build(rewriter, op->getLoc());
  auto norm =
      build.create<LayerNormOp>({{"x", mean->x},
                                 {"axes", build.integers(mean->axes)},
                                 {"epsilon", build.scalar(*epsilon, element)}});
  replace(rewriter, op, norm->getResults());
  return success();
}

LogicalResult fuseProduct(MulOp op, PatternRewriter &rewriter) {
  return success(succeeded(fuse(op, op.getX(), op.getY(), -0.5, rewriter)) ||
                 succeeded(fuse(op, op.getY(), op.getX(), -0.5, rewriter)));
}

LogicalResult fuseQuotient(RealDivOp op, PatternRewriter &rewriter) {
  return fuse(op, op.getX(), op.getY(), 0.5, rewriter);
}

/// Moves the op after `norm` into its gamma and beta. Gives the new norm, or
/// null if that op must stay.
FailureOr<LayerNormOp> absorbAffine(LayerNormOp norm) {
  Value y = norm.getResult();
  Operation *user = soleUser(y);
  std::optional<Axes> axes = axesOf(norm.getAxes(), y);
  auto isPlain = [&](Value parameter) {
    return !parameter || (parameter.getDefiningOp<ConstOp>() &&
                          elementTypeOf(parameter) == elementTypeOf(y));
  };
  if (!axes || !llvm::is_sorted(*axes) || !isAffine(user, y, *axes) ||
      !isPlain(norm.getGamma()) || !isPlain(norm.getBeta()) ||
      !isPlain(norm.getEpsilon()))
    return LayerNormOp();
  auto type = RankedTensorType::get(
      llvm::map_to_vector(*axes,
                          [&](int64_t axis) { return shapeOf(y)[axis]; }),
      elementTypeOf(y));
  // A single number would grow into a weight as large as the normalised axes.
  constexpr int64_t longestGrown = 1 << 16;
  if ((axes->size() > 1 || type.getNumElements() > longestGrown) &&
      llvm::any_of(user->getOperands(), [&](Value operand) {
        return operand != y &&
               tensorTypeOf(operand).getNumElements() < type.getNumElements();
      }))
    return LayerNormOp();
  if (!requireConstants(user) || !requireConstants(norm))
    return LayerNormOp();

  FailureOr<Affine> affine = readAffine(user, y, *axes);
  if (failed(affine))
    return failure();
  Affine scaling{affine->scale, std::vector<double>(affine->scale.size())};
  FailureOr<Tensor> gamma = applyAffine(scaling, norm.getGamma(), 1, type);
  FailureOr<Tensor> beta = applyAffine(*affine, norm.getBeta(), 0, type);
  if (failed(gamma) || failed(beta))
    return failure();
  if (!*gamma || !*beta)
    return LayerNormOp();

  IRRewriter rewriter(norm);
  Builder build(rewriter, norm.getLoc());
  FailureOr<Value> newGamma =
      affine->scales() ? build.constant(*gamma) : norm.getGamma();
  FailureOr<Value> newBeta =
      affine->shifts() || norm.getBeta() ? build.constant(*beta) : Value();
  if (failed(newGamma) || failed(newBeta))
    return failure();
  Operation *fused = build.recreate(
      norm, {{"gamma", *newGamma}, {"beta", *newBeta}}, y.getType());
  replace(rewriter, user, fused->getResults());
  rewriter.eraseOp(norm);
  return cast<LayerNormOp>(fused);
}

struct FuseLayerNormPass : impl::FuseLayerNormPassBase<FuseLayerNormPass> {
  void runOnOperation() override {
    if (failed(fuseLayerNorms(getOperation())))
      signalPassFailure();
  }
};

} // namespace

LogicalResult fuseLayerNorms(ModuleOp program) {
  if (failed(applyPatterns(program, [](RewritePatternSet &patterns) {
        patterns.add(fuseProduct).add(fuseQuotient);
      })))
    return failure();
  SmallVector<LayerNormOp> norms;
  program.walk([&](LayerNormOp norm) { norms.push_back(norm); });
  for (LayerNormOp norm : norms) {
    while (norm) {
      FailureOr<LayerNormOp> next = absorbAffine(norm);
      if (failed(next))
        return failure();
      norm = *next;
    }
  }
  if (!norms.empty())
    removeDeadOps(program);
  return success();
}

} // namespace mil
