//===- Rounding.cpp - Quantized activations inside an attention -----------===//

#include "passes/transforms/attention/Rounding.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"

using namespace mlir;

namespace mil {

static bool hasOneScale(Operation *op) {
  return getArgument(op, "axis").empty() &&
         llvm::all_of(op->getOperands().drop_front(), isConstant);
}

Rounding Rounding::skip(View &view, Type type) {
  auto outer = dyn_cast_if_present<DequantizeOp>(view.producer());
  auto inner = outer ? outer.getInput().getDefiningOp<QuantizeOp>() : nullptr;
  if (!inner || !hasOneScale(inner) || !hasOneScale(outer) ||
      elementTypeOf(outer) != type || elementTypeOf(inner.getInput()) != type)
    return {};
  std::optional<View> before = view.onto(inner.getInput());
  if (!before)
    return {};
  view = std::move(*before);
  Rounding rounding;
  rounding.quantize = inner;
  rounding.dequantize = outer;
  return rounding;
}

static bool haveSameParameters(Operation *a, Operation *b) {
  return llvm::equal(a->getOperands().drop_front(),
                     b->getOperands().drop_front(), [](Value x, Value y) {
                       return constantKey(x.getDefiningOp()) ==
                              constantKey(y.getDefiningOp());
                     });
}

bool Rounding::operator==(const Rounding &other) const {
  if (!*this || !other)
    return dequantize == other.dequantize;
  return haveSameParameters(quantize, other.quantize) &&
         haveSameParameters(dequantize, other.dequantize);
}

Value Rounding::apply(Builder &builder, Value x) const {
  if (!*this)
    return x;
  for (Operation *op : {quantize, dequantize})
    x = builder.recreate(op, {{"input", x}})->getResult(0);
  return x;
}

} // namespace mil
