//===- Narrowing.cpp - Which fp32 ops can compute in fp16 -----------------===//

#include "passes/numerics/Narrowing.h"

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/weights/WeightStore.h"
#include "passes/numerics/Masks.h"

using namespace mlir;

namespace mil {

static bool isFp32(Value value) {
  return isa<RankedTensorType>(value.getType()) && elementTypeOf(value).isF32();
}

bool computesInFp32(Operation *op) {
  if (!isa<MILOp>(op) || isa<CastOp, ShapeOp>(op) || op->hasTrait<Constexpr>())
    return false;
  return llvm::any_of(op->getResults(), isFp32) ||
         llvm::any_of(op->getOpOperands(), [](OpOperand &operand) {
           return isFp32(operand.get()) &&
                  getParam(operand).kind == ParamKind::Tensor;
         });
}

bool narrowsWithOp(OpOperand &operand) {
  Operation *op = operand.getOwner();
  Opset opset = opsetOf(op);
  // From ios17 their epsilon has a type of its own, and is mostly below fp16's.
  if (isa<RsqrtOp, LogOp, InverseOp>(op) && operand.getOperandNumber() == 1 &&
      opset >= Opset::ios17)
    return false;
  // coremltools takes this parameter in fp32 alone.
  if (isa<CropResizeOp>(op) && getParam(operand).name == "spatial_scale")
    return false;
  return isFp32(operand.get()) &&
         getParam(operand).accepts(Float16Type::get(op->getContext()), opset);
}

constexpr StringLiteral keptSuffix = "_keep_fp32";

bool isKeptInFp32(Operation *op) {
  return opNameOf(op).value_or("").contains(keptSuffix);
}

void markKeptInFp32(Operation *op) {
  if (isKeptInFp32(op) || op->getNumResults() == 0)
    return;
  SmallVector<StringRef> names = llvm::map_to_vector(
      op->getResults(), [](Value result) { return nameOf(result); });
  StringRef stem =
      opNameOf(op).value_or(names[0].empty() ? kindOf(op) : names[0]);
  op->setLoc(namedLoc(op->getLoc(), names, (stem + keptSuffix).str()));
}

void markRemainingFp32(Operation *root) {
  RangeMap unknown;
  Narrowing narrowing(root, unknown);
  root->walk([&](Operation *op) {
    if (computesInFp32(op) && narrowing.findObstacle(op).empty())
      markKeptInFp32(op);
  });
}

/// Whether whole numbers in the op's operands give whole numbers of like size.
static bool carriesIntegers(Operation *op) {
  return op->hasTrait<Elementwise>() || isReshape(op) ||
         isa<IdentityOp, ReshapeLikeOp, TransposeOp, ReverseOp, ConcatOp,
             StackOp, SplitOp, SliceByIndexOp, SliceBySizeOp, SliceUpdateOp,
             TileOp, PadOp, GatherOp, GatherAlongAxisOp, GatherNdOp, FillOp,
             CumsumOp, ReduceSumOp, ReduceProdOp, ReduceMaxOp, ReduceMinOp>(op);
}

Narrowing::Narrowing(Operation *root, const RangeMap &ranges) : ranges(ranges) {
  SmallVector<Value> indices, holders;
  root->walk([&](Operation *op) {
    if (auto cast = dyn_cast<CastOp>(op);
        cast && isa<IntegerType>(elementTypeOf(cast)) &&
        !elementTypeOf(cast).isInteger(1))
      indices.push_back(cast.getX());
    if (isa<Range1dOp>(op))
      llvm::append_range(indices, op->getOperands());
    if (!computesInFp32(op))
      return;
    for (const MaskSource &source : findMaskSources(op, ranges))
      if (!source.isInfinite && source.isReplaceable &&
          masks.insert(source.use))
        holders.push_back(source.use->getOwner()->getResult(0));
  });
  while (!indices.empty()) {
    Value value = indices.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (op && isFp32(value) && carriesIntegers(op) &&
        indexArithmetic.insert(op).second)
      llvm::append_range(indices, op->getOperands());
  }
  while (!holders.empty()) {
    Value value = holders.pop_back_val();
    if (!isa<SoftmaxOp, ScaledDotProductAttentionOp>(value.getDefiningOp()) &&
        masked.insert(value).second)
      for (Operation *user : value.getUsers())
        llvm::append_range(holders, user->getResults());
  }
}

/// For a compressed weight, a range that it does not exceed.
NumberRange Narrowing::rangeOfConstant(Value value) {
  if (auto found = constants.find(value); found != constants.end())
    return found->second;
  NumberRange range;
  if (auto constant = value.getDefiningOp<ConstOp>()) {
    FailureOr<Tensor> tensor = isAvailable(value)
                                   ? readTensor(constant)
                                   : FailureOr<Tensor>(failure());
    if (succeeded(tensor)) {
      range = rangeOf(*tensor);
      weightsOf(value.getContext()).release(*tensor);
    }
  } else {
    for (OpOperand &part : value.getDefiningOp()->getOpOperands()) {
      if (!isFp32(part.get()) || !isConstant(part.get()))
        continue;
      NumberRange own = rangeOfConstant(part.get());
      range.merge(own);
      if (getParam(part).name == "scale")
        range.merge({0, own.magnitude() * UINT8_MAX});
    }
  }
  return constants[value] = range;
}

/// Whether the operand is only added or is a bound, so that it may lose digits.
static bool isOffset(OpOperand &operand) {
  return isa<AddOp, SubOp, MaximumOp, MinimumOp, ClipOp>(operand.getOwner()) ||
         llvm::is_contained({"bias", "beta", "mean", "epsilon"},
                            getParam(operand).name);
}

static bool isTiny(const NumberRange &range) {
  return range.magnitude() != 0 && range.magnitude() < smallestNormalFp16;
}

StringRef Narrowing::findObstacle(Operation *op) {
  auto isTensor = llvm::IsaPred<RankedTensorType>;
  // The length of a range would depend on the rounding.
  if (op->getNumRegions() != 0 || isa<Range1dOp>(op) ||
      !llvm::all_of(op->getOperandTypes(), isTensor) ||
      !llvm::all_of(op->getResultTypes(), isTensor) ||
      llvm::none_of(op->getOpOperands(), narrowsWithOp))
    return "this opset has no fp16 form of it";
  if (isKeptInFp32(op))
    return "an earlier pass kept it so";
  if (indexArithmetic.contains(op))
    return "it computes integers, which fp16 holds only up to 2048";
  auto overflows = [&](Value value, const NumberRange &range) {
    return (masked.contains(value) ? range.high : range.magnitude()) >
           largestFp16;
  };
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (!narrowsWithOp(operand)) {
      if (isFp32(value) && getParam(operand).kind == ParamKind::Tensor)
        return "this opset has no fp16 form of it";
      continue;
    }
    // Their casts would be no constants, which only a weight may do without.
    const ParamSchema &param = getParam(operand);
    if (param.constant && value.getDefiningOp<OpaqueOp>())
      return "one of its constants comes from an unknown op";
    if (param.constant && param.kind != ParamKind::Tensor &&
        !isAvailable(value))
      return "one of its parameters is in an absent weight file";
    if (masks.contains(&operand))
      continue;
    NumberRange range =
        isConstant(value) ? rangeOfConstant(value) : ranges.lookup(value);
    if (overflows(value, range))
      return "an operand is too large for fp16";
    if (isTiny(range) && !(isConstant(value) && isOffset(operand)))
      return "an operand is too small for fp16";
  }
  for (Value result : llvm::make_filter_range(op->getResults(), isFp32)) {
    if (overflows(result, ranges.lookup(result)))
      return "its result is too large for fp16";
    if (isTiny(ranges.lookup(result)))
      return "its result is too small for fp16";
  }
  return {};
}

} // namespace mil
