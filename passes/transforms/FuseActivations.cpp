//===- FuseActivations.cpp - Recognises spelled-out activations -----------===//
//
// Each activation is `x * gate(inner(x))`, and frameworks associate its sums
// and products in many ways. Expanding both parts into polynomials compares
// them all at once.
//
//===----------------------------------------------------------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
#include "passes/transforms/views/Materialize.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>
#include <map>
#include <numbers>

using namespace mlir;

namespace mil {
#define GEN_PASS_DEF_FUSEACTIVATIONSPASS
#include "passes/transforms/FuseActivations.h.inc"

namespace {

/// Coefficients by the powers of two variables: `x`, and a gate.
using Polynomial = std::map<std::pair<int, int>, double>;

/// Enough for every spelling, and it bounds the work for each op.
constexpr int maxDepth = 5;

bool isArithmetic(Operation *op) {
  return isa_and_present<AddOp, SubOp, MulOp, RealDivOp, PowOp, SquareOp>(op);
}

Polynomial multiply(const Polynomial &left, const Polynomial &right) {
  Polynomial product;
  for (auto [leftPowers, leftFactor] : left)
    for (auto [rightPowers, rightFactor] : right)
      product[{leftPowers.first + rightPowers.first,
               leftPowers.second + rightPowers.second}] +=
          leftFactor * rightFactor;
  return product;
}

Polynomial constant(double value) { return {{{0, 0}, value}}; }

std::optional<Polynomial> expand(Value value, Value x, Value gate,
                                 int depth = maxDepth) {
  if (value == x)
    return Polynomial{{{1, 0}, 1}};
  if (value == gate)
    return Polynomial{{{0, 1}, 1}};
  if (std::optional<double> number = matchSplat(value))
    return tensorTypeOf(value).getNumElements() == 1
               ? std::optional(constant(*number))
               : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !isArithmetic(op))
    return std::nullopt;
  std::optional<Polynomial> left =
      expand(op->getOperand(0), x, gate, depth - 1);
  if (!left)
    return std::nullopt;
  if (isa<SquareOp>(op))
    return multiply(*left, *left);
  std::optional<Polynomial> right =
      expand(op->getOperand(1), x, gate, depth - 1);
  if (!right)
    return std::nullopt;
  if (isa<MulOp>(op))
    return multiply(*left, *right);
  if (isa<AddOp, SubOp>(op)) {
    for (auto [powers, factor] : *right)
      (*left)[powers] += isa<AddOp>(op) ? factor : -factor;
    return left;
  }
  std::optional<double> number = matchSplat(op->getOperand(1));
  if (number && isa<RealDivOp>(op))
    return multiply(*left, constant(1 / *number));
  if (number == 2)
    return multiply(*left, *left);
  if (number == 3)
    return multiply(*left, multiply(*left, *left));
  return std::nullopt;
}

/// How far a constant may be off, as a share of itself.
double toleranceFor(Value x) {
  return elementTypeOf(x).isF16() ? 1.5e-3 : 5e-5;
}

bool expandsTo(Value value, Value x, Value gate, const Polynomial &expected) {
  std::optional<Polynomial> found = expand(value, x, gate);
  double tolerance = toleranceFor(x);
  return found && llvm::equal(*found, expected, [&](auto term, auto wanted) {
           // Only a constant that fp16 cannot hold has an excuse to differ.
           bool isExact = roundTo(DType::Fp16, wanted.second) == wanted.second;
           return term.first == wanted.first &&
                  std::abs(term.second - wanted.second) <=
                      (isExact ? 0 : tolerance * std::abs(wanted.second));
         });
}

/// `min(max(x, low), high)`
struct Clamp {
  Value x;
  double low = -INFINITY, high = INFINITY;
  int ops = 1;
};

std::optional<Clamp> matchBound(Operation *op) {
  if (isa_and_present<ReluOp, Relu6Op>(op))
    return Clamp{op->getOperand(0), 0, isa<ReluOp>(op) ? INFINITY : 6};
  if (auto relu = dyn_cast_if_present<ClampedReluOp>(op);
      relu && relu.getAlphaValue() == 0 && relu.getBetaValue())
    return Clamp{relu.getX(), 0, *relu.getBetaValue()};
  if (auto clip = dyn_cast_if_present<ClipOp>(op);
      clip && clip.getAlphaValue() && clip.getBetaValue())
    return Clamp{clip.getX(), *clip.getAlphaValue(), *clip.getBetaValue()};
  if (!isa_and_present<MaximumOp, MinimumOp>(op))
    return std::nullopt;
  bool isFirst = isConstant(op->getOperand(0));
  std::optional<double> bound = matchFloat(op->getOperand(!isFirst));
  if (!bound || std::isnan(*bound))
    return std::nullopt;
  Clamp clamp{op->getOperand(isFirst)};
  (isa<MaximumOp>(op) ? clamp.low : clamp.high) = *bound;
  return clamp;
}

/// One op or two that bound a value on both sides.
std::optional<Clamp> matchClamp(Operation *op) {
  std::optional<Clamp> clamp = matchBound(op);
  if (clamp && std::isinf(clamp->high - clamp->low) && clamp->x.hasOneUse())
    if (std::optional<Clamp> inner = matchBound(clamp->x.getDefiningOp()))
      clamp = {inner->x, std::max(clamp->low, inner->low),
               std::min(clamp->high, inner->high), 2};
  return clamp && clamp->low < clamp->high &&
                 std::isfinite(clamp->high - clamp->low)
             ? clamp
             : std::nullopt;
}

/// Collects the nonlinear ops under the arithmetic that only `op` uses,
/// and whatever else that arithmetic reads.
void collectLeaves(Operation *op, SetVector<Value> &gates,
                   SetVector<Value> &others, int depth = maxDepth) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (depth > 0 && isArithmetic(source) && operand.hasOneUse())
      collectLeaves(source, gates, others, depth - 1);
    else if (!isConstant(operand))
      others.insert(operand);
    if (isa_and_present<ErfOp, TanhOp, SigmoidOp, ExpOp>(source) ||
        matchClamp(source))
      gates.insert(operand);
  }
}

/// `silu`, or a mode of `gelu`, if `op` computes that from `x` through `gate`.
std::optional<StringRef> recognize(Operation *op, Value x, Value gate) {
  Operation *function = gate.getDefiningOp();
  auto innerIs = [&](const Polynomial &expected) {
    return expandsTo(function->getOperand(0), x, nullptr, expected);
  };
  auto outerIs = [&](const Polynomial &expected) {
    return expandsTo(op->getResult(0), x, gate, expected);
  };
  const Polynomial halfOfOnePlusGate = {{{1, 0}, 0.5}, {{1, 1}, 0.5}};
  const double tanhScale = std::sqrt(2 / std::numbers::pi);

  if (isa<ErfOp>(function) && outerIs(halfOfOnePlusGate) &&
      innerIs({{{1, 0}, 1 / std::numbers::sqrt2}}))
    return "EXACT";
  if (isa<TanhOp>(function) && outerIs(halfOfOnePlusGate) &&
      innerIs({{{1, 0}, tanhScale}, {{3, 0}, 0.044715 * tanhScale}}))
    return "TANH_APPROXIMATION";
  if (isa<SigmoidOp>(function) && outerIs({{{1, 1}, 1}})) {
    if (innerIs({{{1, 0}, 1}}))
      return "silu";
    if (innerIs({{{1, 0}, 1.702}}))
      return "SIGMOID_APPROXIMATION";
  }
  if (isa<ExpOp>(function) && isa<RealDivOp>(op) && op->getOperand(0) == x &&
      expandsTo(op->getOperand(1), x, gate, {{{0, 0}, 1}, {{0, 1}, 1}}) &&
      innerIs({{{1, 0}, -1}}))
    return "silu";
  return std::nullopt;
}

/// `alpha * x + beta`
struct Line {
  Value x;
  double alpha, beta;
};

/// What a clamp's operand is, on the scale on which its bounds are 0 and 1.
std::optional<Line> matchLine(const Clamp &clamp) {
  SetVector<Value> gates, leaves;
  if (isArithmetic(clamp.x.getDefiningOp()) && clamp.x.hasOneUse())
    collectLeaves(clamp.x.getDefiningOp(), gates, leaves);
  Value x = leaves.size() == 1 ? leaves.front() : clamp.x;
  std::optional<Polynomial> terms = expand(clamp.x, x, nullptr);
  if (!terms || terms->rbegin()->first.first != 1) {
    x = clamp.x;
    terms = expand(x, x, nullptr);
  }
  double width = clamp.high - clamp.low;
  Line line{x, (*terms)[{1, 0}] / width,
            ((*terms)[{0, 0}] - clamp.low) / width};
  // Rounding alpha would move a knee that lies far from 0.
  return isa<FloatType>(elementTypeOf(x)) && std::abs(line.beta) <= 2 &&
                 holdsFactor(elementTypeOf(x), line.alpha)
             ? std::optional(line)
             : std::nullopt;
}

Value buildHardSigmoid(Builder &build, const Line &line) {
  Type type = elementTypeOf(line.x);
  return build.create<SigmoidHardOp>({{"x", line.x},
                                      {"alpha", build.scalar(line.alpha, type)},
                                      {"beta", build.scalar(line.beta, type)}});
}

/// Rewrites `op` if it takes a clamp to the range from 0 to 1, and then
/// multiplies by `factor` if there is one. For hard swish, that is `x` itself.
LogicalResult fuseHardGate(Operation *op, Value gate, Value factor,
                           PatternRewriter &rewriter) {
  std::optional<Clamp> clamp = matchClamp(gate.getDefiningOp());
  std::optional<Line> line = clamp ? matchLine(*clamp) : std::nullopt;
  Value y = op->getResult(0);
  std::optional<Polynomial> terms =
      line ? expand(y, factor, gate) : std::nullopt;
  if (!terms ||
      rankOf(y) != std::max(rankOf(line->x), factor ? rankOf(factor) : 0))
    return rewriter.notifyMatchFailure(op, "not a function of a clamp");
  if (y == gate ? line->x == clamp->x && clamp->ops == 1 : !gate.hasOneUse())
    return rewriter.notifyMatchFailure(op, "no op would go");
  int power = factor ? 1 : 0;
  double slope = (*terms)[{power, 1}], offset = (*terms)[{power, 0}];
  if (terms->size() != 2 ||
      !(std::abs(slope * clamp->low + offset) <= toleranceFor(y) &&
        std::abs(slope * clamp->high + offset - 1) <= toleranceFor(y)) ||
      (factor && slope == 1))
    return rewriter.notifyMatchFailure(op, "does not range from 0 to 1");
  Builder build(rewriter, op->getLoc());
  Value hard = buildHardSigmoid(build, *line);
  substitute(rewriter, op, factor ? build.binary<MulOp>(factor, hard) : hard);
  return success();
}

template <typename Op>
LogicalResult fuseClamp(Op op, PatternRewriter &rewriter) {
  return fuseHardGate(op, op, nullptr, rewriter);
}

/// coremltools zeroes what is below -3 before hard swish, whose gate is shut
/// there anyway.
LogicalResult dropThreshold(ThresholdedReluOp op, PatternRewriter &rewriter) {
  if (!op.getResult().hasNUses(2) || !op.getAlphaValue())
    return rewriter.notifyMatchFailure(op, "not a value and its gate");
  for (Operation *user : op->getUsers()) {
    auto gate = dyn_cast<SigmoidHardOp>(user);
    Operation *product = gate ? soleUser(gate) : nullptr;
    if (isa_and_present<MulOp>(product) &&
        llvm::is_contained(product->getOperands(), op.getResult()) &&
        gate.getAlphaValue() > 0 && gate.getBetaValue() &&
        *gate.getAlphaValue() * *op.getAlphaValue() + *gate.getBetaValue() <=
            toleranceFor(op) / 4 &&
        op.getX().getType() == op.getType()) {
      rewriter.replaceOp(op, op.getX());
      return success();
    }
  }
  return rewriter.notifyMatchFailure(op,
                                     "the gate is open below the threshold");
}

template <typename Op>
LogicalResult fuseActivation(Op op, PatternRewriter &rewriter) {
  SetVector<Value> gates, leaves;
  collectLeaves(op, gates, leaves);
  for (Value gate : gates)
    if (leaves.size() <= 2 &&
        succeeded(fuseHardGate(
            op, gate, leaves.size() == 2 ? leaves[leaves[0] == gate] : nullptr,
            rewriter)))
      return success();
  if (leaves.size() != 2)
    return rewriter.notifyMatchFailure(
        op, "not a function of a value and its gate");
  for (Value gate : gates) {
    Value x = leaves[leaves[0] == gate];
    std::optional<StringRef> kind =
        x.getType() == op.getType() ? recognize(op, x, gate) : std::nullopt;
    if (!kind)
      continue;
    Builder build(rewriter, op.getLoc());
    replace(
        rewriter, op,
        *kind == "silu"
            ? build.unary<SiluOp>(x)
            : build.create<GeluOp>({{"x", x}, {"mode", build.string(*kind)}})
                  .getResult());
    return success();
  }
  return rewriter.notifyMatchFailure(op, "neither gelu nor silu");
}

struct FuseActivationsPass
    : impl::FuseActivationsPassBase<FuseActivationsPass> {
  void runOnOperation() override {
    if (failed(applyPatterns(getOperation(), populateActivationPatterns)))
      signalPassFailure();
  }
};

} // namespace

void populateActivationPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseActivation<MulOp>)
      .add(fuseActivation<AddOp>)
      .add(fuseActivation<RealDivOp>)
      .add(fuseClamp<ClipOp>)
      .add(fuseClamp<MaximumOp>)
      .add(fuseClamp<MinimumOp>)
      .add(dropThreshold);
}

} // namespace mil
