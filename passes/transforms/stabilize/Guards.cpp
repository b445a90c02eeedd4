//===- Guards.cpp - Repairs for NaNs of any precision ---------------------===//

#include "passes/transforms/stabilize/Guards.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

/// Leaves room for a score to be added to it.
constexpr double maskValue = -largestFp16 / 2;

/// The operand whose row of -inf would make a NaN in `op`.
static Value maskedOperand(Operation *op) {
  if (auto attention = dyn_cast<ScaledDotProductAttentionOp>(op))
    return attention.getAttnMask();
  auto largest =
      isa<SubOp>(op) ? op->getOperand(1).getDefiningOp<ReduceMaxOp>() : nullptr;
  if (isa<SoftmaxOp>(op) || (largest && largest.getX() == op->getOperand(0)))
    return op->getOperand(0);
  return nullptr;
}

static bool isBounded(Value value) {
  auto maximum = value.getDefiningOp<MaximumOp>();
  return maximum && matchSplat(maximum.getY());
}

static bool boundMask(Operation *op) {
  Value x = maskedOperand(op);
  if (!x || isBounded(x))
    return false;
  OpBuilder builder(op);
  // A softmax that is spelled out reads its operand twice.
  Operation *largest = isa<SubOp>(op) ? op->getOperand(1).getDefiningOp() : op;
  builder.setInsertionPoint(largest);
  Builder b(builder, op->getLoc());
  Type type = elementTypeOf(op->getResult(0));
  Value bounded = x;
  // coremltools gives a `select` of two scalars the shape of a scalar.
  if (elementTypeOf(x).isInteger(1))
    bounded =
        b.binary<MulOp>(b.binary<SubOp>(b.scalar(1, type), b.cast(x, type)),
                        b.scalar(maskValue, type));
  double low = isa<ScaledDotProductAttentionOp>(op) ? maskValue : -largestFp16;
  if (bounded == x)
    bounded = b.binary<MaximumOp>(x, b.scalar(low, elementTypeOf(x)));
  op->replaceUsesOfWith(x, bounded);
  largest->replaceUsesOfWith(x, bounded);
  return true;
}

static bool restoreEpsilon(Operation *op) {
  MutableArrayRef<OpOperand> given = getArgument(op, "epsilon");
  // The defaults of these two are zero in fp16.
  if (given.empty()
          ? !isa<RsqrtOp, LogOp>(op)
          : roundTo(DType::Fp16, matchFloat(given[0].get()).value_or(1)) != 0)
    return false;
  IRRewriter rewriter(op);
  Builder b(rewriter, op->getLoc());
  Type type = elementTypeOf(given.empty() ? op->getResult(0) : given[0].get());
  Value epsilon =
      b.scalar(isa<InverseOp>(op) ? smallestNormalFp16 : smallestFp16, type);
  replace(rewriter, op,
          b.recreate(op, {{"epsilon", epsilon}}, op->getResultTypes())
              ->getResults());
  return true;
}

/// Turns 0 / 0 into 0, where the divisor is never negative.
static bool boundDivisor(const Failure &failure) {
  auto quotient = failure.value.getDefiningOp<RealDivOp>();
  if (!quotient || isBounded(quotient.getY()) ||
      failure.operands.back().second.low != 0)
    return false;
  OpBuilder builder(quotient);
  Builder b(builder, quotient.getLoc());
  Value y = quotient.getY();
  quotient.getYMutable().assign(
      b.binary<MaximumOp>(y, b.scalar(smallestFp16, elementTypeOf(y))));
  return true;
}

/// Turns `0 * -inf` and `-inf - -inf` into 0, where the operand holds only 0
/// and -inf. Exports build masks so from the least fp32 number, which the
/// conversion to fp16 made infinite.
static bool boundMaskOperands(const Failure &failure) {
  Operation *op = failure.value.getDefiningOp();
  if (!isa<MulOp, SubOp>(op))
    return false;
  OpBuilder builder(op);
  Builder b(builder, op->getLoc());
  bool changed = false;
  for (const auto &[x, range] : failure.operands) {
    if (!range.hasNegativeInfinity || range.hasPositiveInfinity ||
        range.hasNaN || range.magnitude() != 0)
      continue;
    op->replaceUsesOfWith(
        x, b.binary<MaximumOp>(x, b.scalar(maskValue, elementTypeOf(x))));
    changed = true;
  }
  return changed;
}

Changes addGuards(func::FuncOp function, const Drift &drift) {
  DenseMap<Value, NumberRange> ranges;
  for (const OpDrift &op : drift.ops)
    ranges[op.value] = op.range;

  Changes changes;
  DenseSet<OperationName> masked, dividing;
  for (const Failure &failure : drift.failures) {
    Operation *op = failure.value.getDefiningOp();
    Value x = failure.kind == FailureKind::NaN ? maskedOperand(op) : nullptr;
    // In fp32 a mask this large swallows the scores, as the bound does.
    if (x && (failure.alsoInFp32 ||
              (isa<SoftmaxOp>(op) && ranges.lookup(x).low < -5e8)))
      masked.insert(op->getName());
    else if (failure.alsoInFp32 && failure.kind == FailureKind::NaN &&
             boundDivisor(failure))
      changes.emplace_back("divisor kept above zero", op);
    else if (failure.alsoInFp32 && failure.kind == FailureKind::NaN &&
             boundMaskOperands(failure))
      changes.emplace_back("mask kept finite", op);
    else if (failure.alsoInFp32 &&
             llvm::all_of(llvm::make_second_range(failure.operands),
                          std::mem_fn(&NumberRange::isFinite)))
      dividing.insert(op->getName());
  }

  function.walk([&](Operation *op) {
    Value x = masked.contains(op->getName()) ? maskedOperand(op) : nullptr;
    auto found = x ? ranges.find(x) : ranges.end();
    bool isMasked = x && (found == ranges.end() || !found->second.isFinite() ||
                          found->second.low < -largestFp16);
    if (isMasked && boundMask(op))
      changes.emplace_back("fully masked rows kept finite", op);
    if (!dividing.contains(op->getName()))
      return;
    if (Change change("epsilon kept above zero", op); restoreEpsilon(op))
      changes.push_back(change);
  });
  return changes;
}

} // namespace mil
