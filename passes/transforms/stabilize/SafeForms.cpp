//===- SafeForms.cpp - Formulas that stay in range ------------------------===//

#include "passes/transforms/stabilize/SafeForms.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "lib/reference/Interpreter.h"
#include "passes/numerics/Ranges.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {
namespace {

/// One formula that was found. `emit` builds the safe form of `root`.
struct Match {
  StringRef repair;
  Operation *root;
  std::function<Value(Builder &, RewriterBase &)> emit;
};

/// The axes of a reduction; none if they are not known.
struct Reduction {
  template <typename Op>
  static Reduction of(Op op) {
    if (!hasKnownParameters(op))
      return {};
    return {sortedAxes(op.getAxesValue(), rankOf(op.getX())),
            op.getKeepDimsValue() == true};
  }
  /// Gives a value with the reduced axes kept the shape of the result.
  Value finish(Builder &b, Value kept) const {
    if (keepDims)
      return kept;
    return b.create<SqueezeOp>({{"x", kept}, {"axes", b.integers(axes)}});
  }

  Extents axes;
  bool keepDims;
};

} // namespace

static Value half(Builder &b, double value) {
  return b.scalar(value, b.getOpBuilder().getF16Type());
}

/// A scalar constant, which may have been fp32 before a cast or a pass.
static std::optional<double> matchScalar(Value value) {
  if (auto cast = value.getDefiningOp<CastOp>();
      cast && isa<FloatType>(elementTypeOf(value)))
    value = cast.getX();
  if (auto constant = value.getDefiningOp<ConstOp>())
    if (auto exact = constant->getAttrOfType<DenseFPElementsAttr>(
            reference::unroundedAttrName);
        exact && exact.size() == 1)
      return exact.getSplatValue<float>();
  return rankOf(value) == 0 || (isConstant(value) &&
                                tensorTypeOf(value).getNumElements() == 1)
             ? matchSplat(value)
             : std::nullopt;
}

/// Splits `x + c` into its terms. Anything else is itself plus 0.
static std::pair<Value, double> splitOffset(Value value) {
  if (auto add = value.getDefiningOp<AddOp>())
    for (auto [x, y] : {std::pair<Value, Value>(add.getX(), add.getY()),
                        {add.getY(), add.getX()}})
      if (std::optional<double> offset = matchScalar(y);
          offset && rankOf(x) == rankOf(value))
        return {x, *offset};
  return {value, 0};
}

/// The operand of a `log` whose epsilon is nothing in fp16.
static Value logOperand(Operation *op) {
  auto log = dyn_cast<LogOp>(op);
  bool isPlain =
      log && roundTo(DType::Fp16, log.getEpsilonValue().value_or(1)) == 0;
  return isPlain ? log.getX() : Value();
}

static Value plainLog(Builder &b, Value x) {
  return b.create<LogOp>({{"x", x}, {"epsilon", half(b, 0)}});
}

/// Whether `x` already is something less its maximum.
static bool isShifted(Value x) {
  auto sub = x.getDefiningOp<SubOp>();
  Value shift = sub ? sub.getY() : Value();
  if (auto bounded = shift ? shift.getDefiningOp<MaximumOp>() : nullptr)
    shift = bounded.getX();
  auto largest = shift ? shift.getDefiningOp<ReduceMaxOp>() : nullptr;
  return largest && largest.getX() == sub.getX();
}

/// The maximum to subtract, which is finite even for a row of -inf.
static Value shiftOf(Builder &b, Value x, ArrayRef<int64_t> axes) {
  return b.binary<MaximumOp>(b.reduce<ReduceMaxOp>(x, axes, true),
                             half(b, -largestFp16));
}

static Value logSumExp(Builder &b, Value shifted, ArrayRef<int64_t> axes) {
  return plainLog(b,
                  b.reduce<ReduceSumOp>(b.unary<ExpOp>(shifted), axes, true));
}

/// `softplus(x)` or `log(1 + exp(x))` -> `relu(x) + log(1 + exp(-|x|))`
static std::optional<Match> matchSoftplus(Operation *op,
                                          const Hazards &hazards) {
  // Where 1 + exp(x) passes half of fp16's range.
  constexpr double limit = 10.4;
  OpOperand *x = nullptr;
  if (auto softplus = dyn_cast<SoftplusOp>(op);
      softplus && hazards.mayExceed(softplus.getX(), limit)) {
    x = &softplus.getXMutable();
  } else if (Value sum = logOperand(op)) {
    auto [power, offset] = splitOffset(sum);
    auto exp = power.getDefiningOp<ExpOp>();
    auto negated = exp ? exp.getX().getDefiningOp<MulOp>() : nullptr;
    bool isSafe = negated && negated.getX().getDefiningOp<AbsOp>() &&
                  matchScalar(negated.getY()) == -1;
    if (exp && offset == 1 && !isSafe && hazards.breaks(exp))
      x = &exp.getXMutable();
  }
  if (!x)
    return std::nullopt;
  return Match{"overflow-safe softplus", op, [x](Builder &b, RewriterBase &) {
                 Value power = b.unary<ExpOp>(
                     b.binary<MulOp>(b.unary<AbsOp>(x->get()), half(b, -1)));
                 Value rest = plainLog(b, b.binary<AddOp>(power, half(b, 1)));
                 return b.binary<AddOp>(b.unary<ReluOp>(x->get()), rest);
               }};
}

/// `log(sum(exp(x)))` -> `max + log(sum(exp(x - max)))`
static std::optional<Match> matchLogSumExp(Operation *op,
                                           const Hazards &hazards) {
  OpOperand *x = nullptr;
  Reduction along;
  auto takeExp = [&](auto sum) {
    auto exp = sum.getX().template getDefiningOp<ExpOp>();
    along = Reduction::of(sum);
    if (exp && (hazards.breaks(exp) || hazards.breaks(sum)))
      x = &exp.getXMutable();
  };
  if (auto whole = dyn_cast<ReduceLogSumExpOp>(op)) {
    along = Reduction::of(whole);
    double terms = 1;
    for (int64_t axis : along.axes)
      terms *= isKnown(shapeOf(whole.getX())[axis])
                   ? shapeOf(whole.getX())[axis]
                   : largestFp16;
    if (hazards.mayExceed(whole.getX(), std::log(largestFp16 / terms)))
      x = &whole.getXMutable();
  } else if (auto logSum = dyn_cast<ReduceLogSumOp>(op)) {
    takeExp(logSum);
  } else if (Value sum = logOperand(op);
             sum && sum.getDefiningOp<ReduceSumOp>()) {
    takeExp(sum.getDefiningOp<ReduceSumOp>());
  }
  if (!x || along.axes.empty() || isShifted(x->get()))
    return std::nullopt;
  return Match{
      "overflow-safe log-sum-exp", op, [=](Builder &b, RewriterBase &) {
        Value shift = shiftOf(b, x->get(), along.axes);
        Value rest = logSumExp(b, b.binary<SubOp>(x->get(), shift), along.axes);
        return along.finish(b, b.binary<AddOp>(shift, rest));
      }};
}

/// `log(softmax(x))` -> `(x - max) - log(sum(exp(x - max)))`
static std::optional<Match> matchLogSoftmax(Operation *op,
                                            const Hazards &hazards) {
  Value operand = logOperand(op);
  auto softmax = operand ? operand.getDefiningOp<SoftmaxOp>() : nullptr;
  if (!softmax || !softmax.getAxisValue() || !hazards.breaks(softmax))
    return std::nullopt;
  return Match{
      "overflow-safe log-softmax", op, [=](Builder &b, RewriterBase &) mutable {
        Value x = softmax.getX();
        int64_t axis = positiveAxis(*softmax.getAxisValue(), rankOf(x));
        Value shifted = b.binary<SubOp>(x, shiftOf(b, x, axis));
        return b.binary<SubOp>(shifted, logSumExp(b, shifted, axis));
      }};
}

/// `exp(x) / sum(exp(x))` -> `softmax(x)`
static std::optional<Match> matchSoftmax(Operation *op,
                                         const Hazards &hazards) {
  auto quotient = dyn_cast<RealDivOp>(op);
  auto exp = quotient ? quotient.getX().getDefiningOp<ExpOp>() : nullptr;
  auto sum = exp ? quotient.getY().getDefiningOp<ReduceSumOp>() : nullptr;
  if (!sum || sum.getX() != exp.getResult() || isShifted(exp.getX()))
    return std::nullopt;
  Reduction along = Reduction::of(sum);
  if (!along.keepDims || along.axes.size() != 1 ||
      !(hazards.breaks(exp) || hazards.breaks(sum)))
    return std::nullopt;
  return Match{"overflow-safe softmax", op,
               [=](Builder &b, RewriterBase &) mutable -> Value {
                 return b.create<SoftmaxOp>(
                     {{"x", exp.getX()}, {"axis", b.integer(along.axes[0])}});
               }};
}

namespace {
/// `sqrt(mean(x * x) + epsilon)`, with a sum in place of the mean or not, or
/// the reciprocal of that.
struct Norm {
  Value emit(Builder &b, RewriterBase &rewriter) const;

  Operation *root;
  OpOperand *x = nullptr;
  Reduction along;
  bool isMean = false;
  double epsilon = 0;
};
} // namespace

/// Divides `x` by its largest magnitude, and epsilon by the square of that, so
/// that the largest term is 1.
Value Norm::emit(Builder &b, RewriterBase &rewriter) const {
  // Even an epsilon that fp16 has lost keeps a row of zeros from giving NaN.
  double floor = std::max(std::sqrt(epsilon), smallestFp16);
  Value largest =
      b.reduce<ReduceMaxOp>(b.unary<AbsOp>(x->get()), along.axes, true);
  Value scale = b.binary<MaximumOp>(
      largest, half(b, std::max(floor, smallestNormalFp16)));
  Value scaled = b.binary<RealDivOp>(x->get(), scale);
  Value squares = b.unary<SquareOp>(scaled);
  Value sum = isMean ? b.reduce<ReduceMeanOp>(squares, along.axes, true)
                     : b.reduce<ReduceSumOp>(squares, along.axes, true);
  sum = b.binary<AddOp>(
      sum, b.unary<SquareOp>(b.binary<RealDivOp>(half(b, floor), scale)));
  bool isReciprocal = isa<RsqrtOp>(root);
  Value norm = isReciprocal
                   ? b.create<RsqrtOp>({{"x", sum}, {"epsilon", half(b, 0)}})
                   : b.unary<SqrtOp>(sum);

  // Where the norm divides `x`, the scale cancels.
  Value old = root->getResult(0);
  for (Operation *user : llvm::to_vector(old.getUsers())) {
    bool divides =
        isReciprocal ? isa<MulOp>(user) &&
                           llvm::is_contained(user->getOperands(), x->get())
                     : isa<RealDivOp>(user) && user->getOperand(0) == x->get();
    if (!divides || !along.keepDims)
      continue;
    rewriter.modifyOpInPlace(user, [&] {
      user->replaceUsesOfWith(x->get(), scaled);
      user->replaceUsesOfWith(old, norm);
    });
  }
  return along.finish(b, isReciprocal ? b.binary<RealDivOp>(norm, scale)
                                      : b.binary<MulOp>(norm, scale));
}

/// The operand that `value` is the square of.
static OpOperand *matchSquare(Value value) {
  Operation *op = value.getDefiningOp();
  bool isSquare =
      isa_and_present<SquareOp>(op) ||
      (isa_and_present<MulOp>(op) && op->getOperand(0) == op->getOperand(1)) ||
      (isa_and_present<PowOp>(op) && matchScalar(op->getOperand(1)) == 2 &&
       rankOf(op->getOperand(0)) == rankOf(value));
  return isSquare ? &op->getOpOperand(0) : nullptr;
}

static std::optional<Match> matchNorm(Operation *op, const Hazards &hazards) {
  if (!isa<RsqrtOp, SqrtOp>(op))
    return std::nullopt;
  Norm norm{op};
  Value radicand = op->getOperand(0), sum, squares;
  std::tie(sum, norm.epsilon) = splitOffset(radicand);
  if (auto rsqrt = dyn_cast<RsqrtOp>(op))
    norm.epsilon += rsqrt.getEpsilonValue().value_or(-INFINITY);

  if (auto whole = sum.getDefiningOp<ReduceSumSquareOp>()) {
    norm.along = Reduction::of(whole);
    norm.x = &whole.getXMutable();
    squares = sum;
  } else if (Operation *reduction = sum.getDefiningOp();
             isa_and_present<ReduceMeanOp, ReduceSumOp>(reduction)) {
    norm.isMean = isa<ReduceMeanOp>(reduction);
    norm.along = norm.isMean ? Reduction::of(cast<ReduceMeanOp>(reduction))
                             : Reduction::of(cast<ReduceSumOp>(reduction));
    squares = reduction->getOperand(0);
    norm.x = matchSquare(squares);
  }
  if (!norm.x || norm.along.axes.empty() || !(norm.epsilon >= 0) ||
      !(hazards.breaks(squares) || hazards.breaks(sum) ||
        hazards.mayVanish(radicand, norm.epsilon)))
    return std::nullopt;
  return Match{"overflow-safe norm", op,
               [norm](Builder &b, RewriterBase &rewriter) {
                 return norm.emit(b, rewriter);
               }};
}

static std::optional<Match> findMatch(Operation *op, const Hazards &hazards) {
  if (!isa<MILOp>(op) || op->getNumResults() != 1 ||
      toDType(op->getResult(0).getType()) != DType::Fp16)
    return std::nullopt;
  for (auto match : {matchSoftplus, matchLogSumExp, matchLogSoftmax,
                     matchSoftmax, matchNorm})
    if (std::optional<Match> found = match(op, hazards))
      return found;
  return std::nullopt;
}

Changes applySafeForms(func::FuncOp function, const Hazards &hazards) {
  // Hazards describe the function as it is, so all are asked before any
  // rewrite. A match holds operands, not values, and so sees earlier
  // replacements.
  std::vector<Match> matches;
  function.walk([&](Operation *op) {
    if (std::optional<Match> match = findMatch(op, hazards))
      matches.push_back(std::move(*match));
  });

  Changes changes;
  IRRewriter rewriter(function.getContext());
  for (Match &match : matches) {
    changes.emplace_back(match.repair, match.root);
    rewriter.setInsertionPoint(match.root);
    Builder builder(rewriter, match.root->getLoc());
    substitute(rewriter, match.root, match.emit(builder, rewriter));
  }
  if (!changes.empty())
    removeDeadOps(function);
  updateResultTypes(function);
  return changes;
}

} // namespace mil
