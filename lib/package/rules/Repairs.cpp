//===- Repairs.cpp - Valid forms that compute the same --------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/Types.h"
#include "lib/package/Description.h"
#include "lib/package/rules/Findings.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mil {

/// Gives `a` the extents that only `cond` has. Any rewrite that drops a
/// broadcast can leave a `select` without them.
static void broadenSelect(SelectOp op) {
  OpBuilder builder(op);
  Builder build(builder, op.getLoc());
  Value a = op.getA(), cond = op.getCond();
  auto fill = [&](Value value) {
    Value shape = tensorTypeOf(cond).hasStaticShape()
                      ? build.integers(shapeOf(cond))
                      : build.unary<ShapeOp>(cond);
    return build
        .create<FillOp>({{"shape", shape}, {"value", value}},
                        tensorTypeOf(cond).clone(elementTypeOf(a)))
        .getResult();
  };
  if (rankOf(a) == 0 && a.getDefiningOp<ConstOp>()) {
    op.getAMutable().set(fill(a));
    return;
  }
  Value ones = fill(build.scalar(1, elementTypeOf(a)));
  op.getAMutable().set(elementTypeOf(a).isInteger(1)
                           ? build.binary<LogicalAndOp>(a, ones)
                           : build.binary<MulOp>(a, ones));
}

/// Picks a few elements of a vector with slices, which are alike in all opsets.
/// Rewrites pick extents with `gather`, and fp16 features have a program of
/// ios15 read as ios16.
static void sliceInsteadOfGather(GatherOp op) {
  constexpr size_t mostIndices = 16;
  Value x = op.getX();
  std::optional<SmallVector<int64_t>> indices = matchInts(op.getIndices());
  if (rankOf(x) != 1 || rankOf(op) > 1 || !indices || indices->empty() ||
      indices->size() > mostIndices || !tensorTypeOf(x).hasStaticShape())
    return;
  int64_t length = shapeOf(x).front();
  for (int64_t &index : *indices)
    if (index = positiveAxis(index, length); index < 0 || index >= length)
      return;
  IRRewriter rewriter(op);
  Builder build(rewriter, op.getLoc());
  auto pieces = llvm::map_to_vector(*indices, [&](int64_t index) -> Value {
    return build.create<SliceByIndexOp>(
        {{"x", x},
         {"begin", build.integers({index})},
         {"end", build.integers({index + 1})},
         {"squeeze_mask", build.booleans({rankOf(op) == 0})}});
  });
  llvm::SmallSetVector<Value, 4> parameters(llvm::from_range,
                                            op->getOperands().drop_front());
  replace(rewriter, op, build.concat(pieces, 0));
  for (Value parameter : parameters)
    if (parameter.use_empty() && parameter.getDefiningOp<ConstOp>())
      parameter.getDefiningOp()->erase();
}

static void repairOp(MILOp op, int32_t version, const BrokenRules &toKeep) {
  writeDefaults(op, [&](const ParamSchema &param) {
    return !toKeep.contains(defaultRule(op, param));
  });
  if (auto select = dyn_cast<SelectOp>(*op);
      select && !toKeep.contains(selectRule.str()) &&
      takesShapeFromCond(select))
    broadenSelect(select);
  if (auto gather = dyn_cast<GatherOp>(*op);
      gather && !toKeep.contains(opsetRule.str()) && isMisread(op, version))
    sliceInsteadOfGather(gather);
}

void repairFaults(Specification model, const BrokenRules &toKeep) {
  reconcile(model);
  model.walk([&](const Specification &stage) {
    if (stage.program())
      stage.program().walk(
          [&](MILOp op) { repairOp(op, stage.version, toKeep); });
  });
}

} // namespace mil
