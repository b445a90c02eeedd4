//===- Repairs.cpp - Valid forms that compute the same --------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/Types.h"
#include "lib/package/rules/Findings.h"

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

void repairFaults(ModuleOp program, const BrokenRules &toKeep) {
  program.walk([&](MILOp op) {
    writeDefaults(op, [&](const ParamSchema &param) {
      return !toKeep.contains(defaultRule(op, param));
    });
    if (auto select = dyn_cast<SelectOp>(*op);
        select && !toKeep.contains(selectRule.str()) &&
        takesShapeFromCond(select))
      broadenSelect(select);
  });
}

} // namespace mil
