//===- Roles.cpp - What each value might be in an attention ---------------===//

#include "passes/transforms/attention/Roles.h"

#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

Roles::Roles(func::FuncOp function) {
  function.walk([&](Operation *op) {
    if (unsigned mark = markOf(op))
      for (Value result : op->getResults())
        marks[result] = mark;
  });
}

unsigned Roles::markOf(Operation *op) const {
  constexpr auto scores = static_cast<unsigned>(Role::Scores);
  constexpr auto weights = static_cast<unsigned>(Role::Weights);
  constexpr auto sum = static_cast<unsigned>(Role::Sum);
  constexpr auto result = static_cast<unsigned>(Role::Result);

  if (isa<ScaledDotProductAttentionOp, FusedAttentionOp>(op))
    return result;
  unsigned any = 0, all = ~0U;
  for (Value operand :
       isa<ConcatOp>(op) ? cast<ConcatOp>(op).getValues() : op->getOperands()) {
    unsigned mark = marks.lookup(operand);
    any |= mark;
    all &= mark;
  }
  if (isa<MatmulOp, EinsumOp>(op))
    return any & weights ? scores | result : scores;
  if (!any)
    return 0;
  if (isViewOp(op) ||
      isa<CastOp, MulOp, RealDivOp, QuantizeOp, DequantizeOp>(op))
    return any;
  if (isa<AddOp, SubOp, SelectOp>(op))
    return (any & scores) | (all & (sum | result));
  if (isa<SoftmaxOp, ExpOp>(op))
    return any & scores ? weights : 0;
  if (isa<ReduceSumOp>(op))
    return any & (weights | sum) ? sum : 0;
  return isa<ConcatOp>(op) ? all & (sum | result) : 0;
}

} // namespace mil
