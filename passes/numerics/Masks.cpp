//===- Masks.cpp - What masks a softmax with -inf -------------------------===//

#include "passes/numerics/Masks.h"

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

static bool isScores(OpOperand &use) {
  Operation *op = use.getOwner();
  return isa<SoftmaxOp>(op) || (isa<ScaledDotProductAttentionOp>(op) &&
                                getParam(use).name == "attn_mask");
}

/// Whether `factor` leaves a masked score far below the others.
static bool keepsMasking(Value factor) {
  if (std::optional<double> scalar = matchFloat(factor))
    return *scalar >= 1.0 / 64 && *scalar <= 1;
  // `(1 - attends) * lowest` and `float(blocked) * lowest`.
  if (auto sub = factor.getDefiningOp<SubOp>())
    return matchFloat(sub.getX()) == 1;
  auto cast = factor.getDefiningOp<CastOp>();
  return cast && elementTypeOf(cast.getX()).isInteger(1);
}

/// Whether a masked element of the operand is a masked element of the result.
static bool passesOn(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<MulOp>(op))
    return keepsMasking(op->getOperand(1 - use.getOperandNumber()));
  return (isReshape(op) ||
          isa<AddOp, SelectOp, MinimumOp, CastOp, IdentityOp, TransposeOp,
              SliceByIndexOp, SliceBySizeOp, SplitOp, TileOp, ConcatOp, StackOp,
              PadOp, BandPartOp, FillOp, GatherOp>(op)) &&
         isa<FloatType>(elementTypeOf(use.get())) &&
         isa<FloatType>(elementTypeOf(op->getResult(0)));
}

bool onlyMasks(OpOperand &first) {
  SetVector<OpOperand *> uses;
  uses.insert(&first);
  for (size_t i = 0; i < uses.size(); ++i) {
    if (isScores(*uses[i]))
      continue;
    if (!passesOn(*uses[i]))
      return false;
    uses.insert_range(llvm::make_pointer_range(uses[i]->getOwner()->getUses()));
  }
  return true;
}

static NumberRange rangeOfSource(Value value, const RangeMap &ranges) {
  auto constant = value.getDefiningOp<ConstOp>();
  if (!constant)
    return isConstant(value) ? NumberRange() : ranges.lookup(value);
  if (!isAvailable(value))
    return {};
  FailureOr<Tensor> tensor = readTensor(constant);
  return failed(tensor) ? NumberRange() : rangeOf(*tensor);
}

SmallVector<MaskSource> findMaskSources(Operation *op, const RangeMap &ranges) {
  SetVector<OpOperand *> uses;
  for (OpOperand &use : op->getOpOperands())
    if (isScores(use))
      uses.insert(&use);
  // Keeps each query constant in time, however long a chain of sums is.
  constexpr size_t mostUses = 256;
  SmallVector<MaskSource> sources;
  for (size_t i = 0; i < std::min(uses.size(), mostUses); ++i) {
    Value value = uses[i]->get();
    bool isStart = true;
    if (Operation *producer = value.getDefiningOp())
      for (OpOperand &use : producer->getOpOperands())
        if (passesOn(use)) {
          uses.insert(&use);
          isStart = false;
        }
    NumberRange range = isStart ? rangeOfSource(value, ranges) : NumberRange();
    // Computed scores that are this low have overflowed; they are no mask.
    bool isGiven = isConstant(value) || isa<BlockArgument>(value);
    if (range.hasNegativeInfinity ||
        (isGiven && range.low < -largestFp16 && range.high <= largestFp16))
      sources.push_back(
          {uses[i], range.hasNegativeInfinity, onlyMasks(*uses[i])});
  }
  return sources;
}

} // namespace mil
