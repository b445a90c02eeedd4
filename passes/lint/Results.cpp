//===- Results.cpp - Checks for what gives wrong results in fp16 ----------===//

#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "passes/lint/Checks.h"
#include "passes/numerics/Masks.h"

using namespace mlir;

namespace mil::lint {

static bool isHalf(Operation *op) {
  return op->getNumResults() != 0 &&
         toDType(op->getResult(0).getType()) == DType::Fp16;
}

/// Whether `bound` is a maximum over a value that `isCovered` accepts.
static bool isMaximumOf(Value bound, function_ref<bool(Value)> isCovered) {
  SetVector<Value> terms;
  terms.insert(bound);
  for (size_t i = 0; i < terms.size(); ++i) {
    if (isCovered(terms[i]))
      return true;
    Operation *op = terms[i].getDefiningOp();
    if (isa_and_present<MaximumOp>(op))
      terms.insert_range(op->getOperands());
    else if (isa_and_present<ReduceMaxOp>(op))
      terms.insert(op->getOperand(0));
  }
  return false;
}

/// What the op that gives `value` says of it, whatever the inputs.
static NumberRange boundsOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<SigmoidOp, SoftmaxOp, TanhOp, SinOp, CosOp, ErfOp,
                      L2NormOp>(op))
    return {-1, 1};
  if (auto clip = dyn_cast_if_present<ClipOp>(op))
    return {clip.getAlphaValue().value_or(-INFINITY),
            clip.getBetaValue().value_or(INFINITY)};
  if (auto sub = dyn_cast_if_present<SubOp>(op);
      sub &&
      isMaximumOf(sub.getY(), [&](Value term) { return term == sub.getX(); }))
    return {-INFINITY, 0};
  if (auto mul = dyn_cast_if_present<MulOp>(op);
      mul && mul.getX().getDefiningOp<AbsOp>() &&
      matchFloat(mul.getY()).value_or(1) < 0)
    return {-INFINITY, 0};
  if (auto quotient = dyn_cast_if_present<RealDivOp>(op);
      quotient && isMaximumOf(quotient.getY(), [&](Value term) {
        auto magnitude = term.getDefiningOp<AbsOp>();
        return magnitude && magnitude.getX() == quotient.getX();
      }))
    return {-1, 1};
  return {-INFINITY, INFINITY};
}

/// Reports `op` if `x` is, or without samples may be, in a range that `harms`.
/// `culprit` is the value that the overflow-safe forms ask about.
static void reportRange(Operation *op, Inspection &in, Value x, Value culprit,
                        function_ref<bool(const NumberRange &)> harms) {
  auto measured = in.ranges.find(x);
  bool isMeasured = measured != in.ranges.end();
  if (!isHalf(op) || !harms(isMeasured ? measured->second : boundsOf(x)))
    return;
  Hit &hit = isMeasured
                 ? in.report(op, "its input is in {}", measured->second.spell())
                 : in.report(op, "");
  hit.value = culprit;
  hit.isCertain = isMeasured;
}

static auto above(double limit) {
  return [=](const NumberRange &range) { return range.high > limit; };
}

void checkMaskInfinity(Operation *op, Inspection &in) {
  if (!isHalf(op))
    return;
  SmallVector<MaskSource> sources = findMaskSources(op, in.ranges);
  if (!sources.empty())
    in.report(op, "").mayBeFixed =
        llvm::all_of(sources, std::mem_fn(&MaskSource::isReplaceable));
}

void checkAttentionMask(Operation *op, Inspection &in) {
  if (auto attention = dyn_cast<ScaledDotProductAttentionOp>(op);
      attention && attention.getAttnMask())
    in.report(op, "");
}

void checkSoftplus(Operation *op, Inspection &in) {
  if (auto softplus = dyn_cast<SoftplusOp>(op))
    reportRange(op, in, softplus.getX(), softplus.getX(), above(10.4));
}

void checkLogSumExp(Operation *op, Inspection &in) {
  auto reduce = dyn_cast<ReduceLogSumExpOp>(op);
  if (!reduce)
    return;
  Value x = reduce.getX();
  double terms = 1;
  for (int64_t axis : sortedAxes(reduce.getAxesValue(), rankOf(x)))
    terms *= isKnown(shapeOf(x)[axis]) ? static_cast<double>(shapeOf(x)[axis])
                                       : largestFp16;
  reportRange(op, in, x, x,
              above(std::max(0.0, std::log(largestFp16 / terms))));
}

void checkLogSoftmax(Operation *op, Inspection &in) {
  if (isa<LogOp>(op) && isHalf(op) &&
      op->getOperand(0).getDefiningOp<SoftmaxOp>())
    in.report(op, "").value = op->getOperand(0);
}

void checkExp(Operation *op, Inspection &in) {
  if (auto exp = dyn_cast<ExpOp>(op))
    reportRange(op, in, exp.getX(), exp, above(std::log(largestFp16)));
}

void checkSquare(Operation *op, Inspection &in) {
  bool isSquare = isa<SquareOp>(op) ||
                  (isa<MulOp>(op) && op->getOperand(0) == op->getOperand(1)) ||
                  (isa<PowOp>(op) && matchFloat(op->getOperand(1)) == 2);
  if (isa<ReduceSumSquareOp, ReduceL2NormOp>(op) ||
      (isSquare &&
       llvm::any_of(op->getUsers(), llvm::IsaPred<ReduceMeanOp, ReduceSumOp>)))
    reportRange(
        op, in, op->getOperand(0), op->getResult(0),
        [](const NumberRange &range) { return range.magnitude() >= 256; });
}

void checkAccumulator(Operation *op, Inspection &in) {
  if (in.chip.generation > 1 ||
      !isa<MatmulOp, LinearOp, ConvOp, EinsumOp>(op) || !isHalf(op))
    return;
  NumberRange range = in.ranges.lookup(op->getResult(0));
  if (range.magnitude() >= 32768)
    in.report(op, "its result is in {}", range.spell()).mayBeFixed =
        range.magnitude() <= largestFp16;
}

void checkSlice(Operation *op, Inspection &in) {
  if (in.chip.generation > 2 ||
      !isa<SliceByIndexOp, SliceBySizeOp, SplitOp>(op) || !isHalf(op))
    return;
  Value x = op->getOperand(0);
  NumberRange range = in.ranges.lookup(x);
  if (range.magnitude() <= 4094 || rankOf(x) == 0)
    return;
  bool isOffset = false, isKnownSlice = false;
  if (auto split = dyn_cast<SplitOp>(op)) {
    isOffset = op->getNumResults() > 1 &&
               positiveAxis(*split.getAxisValue(), rankOf(x)) == rankOf(x) - 1;
  } else if (absl::StatusOr<Slice> slice = resolveSlice(op); slice.ok()) {
    isOffset = slice->back().begin != 0;
    isKnownSlice =
        rankOf(op->getResult(0)) != 0 &&
        llvm::all_of(*slice, [](const SliceAxis &axis) {
          return isKnown(axis.begin) && axis.size > 0 && axis.stride > 0;
        });
  }
  if (isOffset)
    in.report(op, "its input is in {}", range.spell()).mayBeFixed =
        isKnownSlice;
}

} // namespace mil::lint
