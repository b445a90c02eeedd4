//===- FuseActivations.cpp - Recognises gelu and silu ---------------------===//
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
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/Steps.h"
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

bool expandsTo(Value value, Value x, Value gate, const Polynomial &expected) {
  std::optional<Polynomial> found = expand(value, x, gate);
  double tolerance = elementTypeOf(x).isF16() ? 1.5e-3 : 5e-5;
  return found && llvm::equal(*found, expected, [&](auto term, auto wanted) {
           // Only a constant that fp16 cannot hold has an excuse to differ.
           bool isExact = roundTo(DType::Fp16, wanted.second) == wanted.second;
           return term.first == wanted.first &&
                  std::abs(term.second - wanted.second) <=
                      (isExact ? 0 : tolerance * std::abs(wanted.second));
         });
}

/// Collects the transcendental ops under the arithmetic that only `op` uses,
/// and whatever else that arithmetic reads.
void collectLeaves(Operation *op, SetVector<Value> &gates,
                   SetVector<Value> &others, int depth = maxDepth) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (depth > 0 && isArithmetic(source) && operand.hasOneUse())
      collectLeaves(source, gates, others, depth - 1);
    else if (!isConstant(operand))
      others.insert(operand);
    if (isa_and_present<ErfOp, TanhOp, SigmoidOp, ExpOp>(source))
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

template <typename Op>
LogicalResult fuseActivation(Op op, PatternRewriter &rewriter) {
  SetVector<Value> gates, leaves;
  collectLeaves(op, gates, leaves);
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
      .add(fuseActivation<RealDivOp>);
}

} // namespace mil
