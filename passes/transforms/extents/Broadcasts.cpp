//===- Broadcasts.cpp - Expansions that a broadcast makes needless --------===//

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/extents/Folds.h"

using namespace mlir;

namespace mil {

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
