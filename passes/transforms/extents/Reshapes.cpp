//===- Reshapes.cpp - Reshapes of flexible tensors ------------------------===//

#include "dialect/Canonicalize.h"
#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "dialect/ops/Geometry.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/extents/Folds.h"

using namespace mlir;

namespace mil {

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

/// Whether each extent that the result's type fixes is one that `shape` asks
/// for in every run.
static bool asksForItsType(ExtentAnalysis &extents, ReshapeOp op) {
  std::optional<Exprs> shape = extents.elementsOf(op.getShape());
  return shape && llvm::all_of_zip(*shape, shapeOf(op.getResult()),
                                   [](AffineExpr extent, int64_t declared) {
                                     return !isKnown(declared) ||
                                            extent == declared || extent == 0 ||
                                            extent == -1;
                                   });
}

bool foldReshape(ExtentSweep &sweep, Operation *op) {
  auto reshape = dyn_cast<ReshapeOp>(op);
  if (reshape && sweep.options.keepsChecks &&
      !asksForItsType(sweep.extents, reshape))
    return false;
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
  if (!reshape || sources.size() == 1 ||
      !spellsEveryExtent(sweep.extents, reshape))
    return false;
  sweep.rewriter.modifyOpInPlace(
      op, [&] { reshape.getXMutable().assign(sources.back()); });
  return true;
}

} // namespace mil
