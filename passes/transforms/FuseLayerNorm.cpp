//===- FuseLayerNorm.cpp - Recognises layer norm and RMS norm -------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Cost.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "passes/transforms/views/Trace.h"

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

/// `x / sqrt(variance + epsilon)`, and perhaps that times a constant.
struct Division {
  Value x, variance;
  double epsilon = 0;
  Value gamma;
};

/// `x * root`, if `root` is `(variance + epsilon) ** exponent`.
std::optional<Division> matchDivision(Value x, Value root, double exponent) {
  if (!root.hasOneUse() || !isa<FloatType>(elementTypeOf(x)))
    return std::nullopt;
  Operation *op = root.getDefiningOp();
  if (auto quotient = dyn_cast_if_present<RealDivOp>(op);
      quotient && exponent < 0 && matchFloat(quotient.getX()) == 1)
    return matchDivision(x, quotient.getY(), -exponent);
  if (auto inverse = dyn_cast_if_present<InverseOp>(op);
      inverse && exponent < 0 && inverse.getEpsilonValue() == 0)
    return matchDivision(x, inverse.getX(), -exponent);

  Division division{x, matchPower(root, exponent)};
  if (auto rsqrt = dyn_cast_if_present<RsqrtOp>(op);
      rsqrt && exponent < 0 && rsqrt.getEpsilonValue())
    division = {x, rsqrt.getX(), *rsqrt.getEpsilonValue()};
  if (!division.variance)
    return std::nullopt;
  if (auto add = division.variance.getDefiningOp<AddOp>()) {
    bool isFirst = isConstant(add.getX());
    std::optional<double> term = matchFloat(add->getOperand(!isFirst));
    if (!term)
      return std::nullopt;
    division.epsilon += *term;
    division.variance = add->getOperand(isFirst);
  }
  // A wider epsilon may be what guards an fp16 graph against dividing by 0.
  if (!(std::abs(roundTo(*toDType(x.getType()), division.epsilon) -
                 division.epsilon) <= 1e-3 * division.epsilon))
    return std::nullopt;
  return division;
}

std::optional<Division> matchDivision(Operation *op) {
  if (isa<RealDivOp>(op))
    return matchDivision(op->getOperand(0), op->getOperand(1), 0.5);
  for (int side = 0; isa<MulOp>(op) && side < 2; ++side) {
    Value x = op->getOperand(side), root = op->getOperand(1 - side), gamma;
    if (auto scaled = root.getDefiningOp<MulOp>(); scaled && root.hasOneUse()) {
      bool isFirst = isConstant(scaled.getX());
      gamma = scaled->getOperand(!isFirst);
      root = scaled->getOperand(isFirst);
    }
    if (std::optional<Division> division = matchDivision(x, root, -0.5);
        division && (!gamma || isConstant(gamma))) {
      division->gamma = gamma;
      return division;
    }
  }
  return std::nullopt;
}

Value buildLayerNorm(Builder &build, const Division &division) {
  std::optional<Mean> mean = matchCentred(division.x),
                      spread = matchMean(division.variance);
  if (!mean || !spread || spread->axes != mean->axes ||
      matchCentred(matchPower(spread->x, 2)) != mean)
    return nullptr;
  return build.create<LayerNormOp>(
      {{"x", mean->x},
       {"axes", build.integers(mean->axes)},
       {"epsilon", build.scalar(division.epsilon, elementTypeOf(mean->x))}});
}

/// The mean or the sum of squares that `value` is, in the fewest ops; or null.
/// A mean never becomes a sum, which would overflow fp16 sooner.
Value buildSquares(Builder &build, Value value) {
  if (auto mean = value.getDefiningOp<ReduceMeanOp>())
    return matchPower(mean.getX(), 2) ? value : nullptr;
  if (value.getDefiningOp<ReduceSumSquareOp>())
    return value;
  auto scaling = matchScaling(value.getDefiningOp());
  auto sum = (scaling ? scaling->first : value).getDefiningOp<ReduceSumOp>();
  Value x = sum ? matchPower(sum.getX(), 2) : nullptr;
  std::optional<Axes> axes = x ? axesOf(sum.getAxes(), x) : std::nullopt;
  if (!axes || sum.getKeepDimsValue() != true || rankOf(x) != rankOf(sum))
    return nullptr;
  if (!scaling)
    return build.reduce<ReduceSumSquareOp>(x, *axes, true);
  int64_t count = productOf(llvm::map_to_vector(
      *axes, [&](int64_t axis) { return shapeOf(x)[axis]; }));
  double rounding = elementTypeOf(x).isF16() ? 0x1p-11 : 0x1p-23;
  if (std::abs(scaling->second * static_cast<double>(count) - 1) > rounding)
    return value;
  return build.reduce<ReduceMeanOp>(sum.getX(), *axes, true);
}

/// MIL has no op for this, but `rsqrt` adds the epsilon itself.
Value buildRmsNorm(Builder &build, const Division &division) {
  Value squares = buildSquares(build, division.variance);
  if (!squares)
    return nullptr;
  Value epsilon = build.scalar(division.epsilon, elementTypeOf(squares));
  return build.binary<MulOp>(
      division.x,
      build.create<RsqrtOp>({{"x", squares}, {"epsilon", epsilon}}));
}

void fuseNorm(Operation *op) {
  std::optional<Division> division = matchDivision(op);
  if (!division)
    return;
  replaceIfCheaper(op, [&](Builder &build) -> Value {
    Value norm = buildLayerNorm(build, *division);
    if (!norm)
      norm = buildRmsNorm(build, *division);
    if (norm && division->gamma)
      norm = build.binary<MulOp>(norm, division->gamma);
    // A constant of one element may have added axes.
    return norm && rankOf(norm) == rankOf(op->getResult(0)) ? norm : nullptr;
  });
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
  // A dead user would make a value look shared.
  removeDeadOps(program);
  program.walk(fuseNorm);
  program.walk(updateResultTypes);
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
