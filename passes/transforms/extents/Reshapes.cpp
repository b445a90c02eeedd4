//===- Reshapes.cpp - Reshapes and broadcasts of flexible tensors ---------===//

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/extents/Folds.h"

using namespace mlir;

namespace mil {

//===----------------------------------------------------------------------===//
// Reshapes
//===----------------------------------------------------------------------===//

/// The axes of `longer` that `shorter` lacks, if their type gives all of them
/// extent 1 and the others agree.
static std::optional<Extents> findUnitAxes(ExtentAnalysis &extents,
                                           Value longer, Value shorter) {
  Exprs kept = extents.extentsOf(shorter);
  Extents units;
  for (int64_t axis : llvm::seq(rankOf(longer))) {
    size_t next = axis - units.size();
    if (next < kept.size() && kept[next] == extents.extentOf(longer, axis))
      continue;
    if (shapeOf(longer)[axis] != 1)
      return std::nullopt;
    units.push_back(axis);
  }
  if (kept.size() + units.size() != shapeOf(longer).size())
    return std::nullopt;
  return units;
}

/// The result of `op` from `x`, which has the same elements, by one op at most
/// that needs no computed shape. Null if there is no such op.
static Value reshapeByConstants(ExtentSweep &sweep, Operation *op, Value x) {
  ExtentAnalysis &extents = sweep.extents;
  Value result = op->getResult(0);
  RankedTensorType type = tensorTypeOf(result);
  Exprs from = extents.extentsOf(x), to = extents.extentsOf(result);
  if (from == to)
    return x;
  if (x == op->getOperand(0) &&
      llvm::all_of(op->getOperands().drop_front(), isConstant))
    return nullptr;
  Builder build(sweep.rewriter, op->getLoc());
  if (isReshapeTarget(type) && (!sweep.options.keepsChecks ||
                                extents.product(from) == extents.product(to))) {
    Extents shape(type.getShape());
    llvm::replace(shape, dynamicExtent, int64_t{-1});
    return build.create<ReshapeOp>({{"x", x}, {"shape", build.integers(shape)}},
                                   type);
  }
  if (std::optional<Extents> axes = findUnitAxes(extents, result, x))
    return build.create<ExpandDimsOp>(
        {{"x", x}, {"axes", build.integers(*axes)}}, type);
  if (std::optional<Extents> axes = findUnitAxes(extents, x, result))
    return build.create<SqueezeOp>({{"x", x}, {"axes", build.integers(*axes)}},
                                   type);
  return nullptr;
}

/// Whether no 0 in the shape can refer to the extents of the operand.
static bool spellsEveryExtent(ExtentAnalysis &extents, ReshapeOp op) {
  std::optional<Exprs> shape = extents.elementsOf(op.getShape());
  return shape && llvm::none_of(*shape, [&](AffineExpr extent) {
           return extents.rangeOf(extent).contains(0);
         });
}

bool foldReshape(ExtentSweep &sweep, Operation *op) {
  constexpr size_t longestChain = 4;
  SmallVector<Value> sources{op->getOperand(0)};
  while (sources.size() < longestChain &&
         isReshape(sources.back().getDefiningOp()))
    sources.push_back(sources.back().getDefiningOp()->getOperand(0));
  for (Value source : llvm::reverse(sources))
    if (Value result = reshapeByConstants(sweep, op, source)) {
      substitute(sweep.rewriter, op, result);
      return true;
    }
  auto reshape = dyn_cast<ReshapeOp>(op);
  if (!reshape || sources.size() == 1 ||
      !spellsEveryExtent(sweep.extents, reshape))
    return false;
  sweep.rewriter.modifyOpInPlace(
      op, [&] { reshape.getXMutable().assign(sources.back()); });
  return true;
}

//===----------------------------------------------------------------------===//
// Broadcasts
//===----------------------------------------------------------------------===//

/// The smaller value that a flexible `tile` or `fill` only broadcasts, or null.
static Value findExpanded(ExtentAnalysis &extents, Value value) {
  if (tensorTypeOf(value).hasStaticShape())
    return nullptr;
  if (auto fill = value.getDefiningOp<FillOp>())
    return fill.getValue() && rankOf(fill.getValue()) == 0 ? fill.getValue()
                                                           : nullptr;
  auto tile = value.getDefiningOp<TileOp>();
  std::optional<Exprs> counts =
      tile ? extents.elementsOf(tile.getReps()) : std::nullopt;
  if (!counts)
    return nullptr;
  for (auto [extent, count] : llvm::zip(shapeOf(tile.getX()), *counts))
    if (count != 1 && (extent != 1 || extents.rangeOf(count).lower < 1))
      return nullptr;
  return tile.getX();
}

/// Whether `small`, in place of `large`, broadcasts with `others` to the same.
static bool isExpandedBy(ExtentAnalysis &extents, Value small, Value large,
                         ArrayRef<Value> others) {
  auto fromBack = [&](Value value, int64_t back) {
    return back <= rankOf(value) ? extents.extentOf(value, rankOf(value) - back)
                                 : nullptr;
  };
  return llvm::all_of(
      llvm::seq_inclusive<int64_t>(1, rankOf(large)), [&](int64_t back) {
        AffineExpr extent = fromBack(large, back);
        return fromBack(small, back) == extent ||
               llvm::any_of(others, [&](Value other) {
                 AffineExpr given = fromBack(other, back);
                 return given && (given == extent || extent == 1);
               });
      });
}

/// An attention's mask broadcasts to its scores, whatever shape it has.
static bool dropMaskExpansion(ExtentSweep &sweep,
                              ScaledDotProductAttentionOp op) {
  Value mask = op.getAttnMask();
  Value small = mask && mask.getDefiningOp<TileOp>()
                    ? findExpanded(sweep.extents, mask)
                    : nullptr;
  if (!small || sweep.options.keepsChecks)
    return false;
  sweep.rewriter.modifyOpInPlace(
      op, [&] { op.getAttnMaskMutable().assign(small); });
  return true;
}

bool dropExpansions(ExtentSweep &sweep, Operation *op) {
  if (auto attention = dyn_cast<ScaledDotProductAttentionOp>(op))
    return dropMaskExpansion(sweep, attention);
  SmallVector<OpOperand *> data;
  for (OpOperand &operand : op->getOpOperands())
    if (getParam(operand).kind == ParamKind::Tensor)
      data.push_back(&operand);
  bool changed = false;
  for (OpOperand *operand : data) {
    Value small = findExpanded(sweep.extents, operand->get());
    SmallVector<Value> others;
    // Core ML takes the shape of a `select` from its alternatives alone.
    for (OpOperand *other : data)
      if (other != operand && getParam(*other).name != "cond")
        others.push_back(other->get());
    if (!small || !isExpandedBy(sweep.extents, small, operand->get(), others))
      continue;
    sweep.rewriter.modifyOpInPlace(op, [&] { operand->set(small); });
    changed = true;
  }
  return changed;
}

bool dropDecidedSelect(ExtentSweep &sweep, SelectOp op) {
  std::optional<double> condition = matchSplat(op.getCond());
  if (!condition)
    return false;
  Value chosen = *condition != 0 ? op.getA() : op.getB();
  if (!llvm::all_of(op->getOperands(), [&](Value operand) {
        return rankOf(operand) == 0 ||
               isExpandedBy(sweep.extents, chosen, operand, chosen);
      }))
    return false;
  substitute(sweep.rewriter, op, chosen);
  return true;
}

} // namespace mil
