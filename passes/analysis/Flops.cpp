//===- Flops.cpp - The arithmetic that an op takes ------------------------===//

#include "passes/analysis/Flops.h"

#include "dialect/Types.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

static double productOf(ArrayRef<int64_t> extents, double unknown) {
  double product = 1;
  for (int64_t extent : extents)
    product *=
        ShapedType::isDynamic(extent) ? unknown : static_cast<double>(extent);
  return product;
}

double elementCountOf(Value value, double unknown) {
  return isa<RankedTensorType, StateType>(value.getType())
             ? productOf(shapeOf(value), unknown)
             : 0;
}

static double multiplyAdds(Operation *op, double unknown) {
  auto product = [&](ArrayRef<int64_t> extents) {
    return productOf(extents, unknown);
  };
  auto elements = [&](Value value) { return elementCountOf(value, unknown); };
  // The extent of an axis that is counted from the end, starting at 1.
  auto lastExtent = [&](Value value, size_t place = 1) {
    return product(shapeOf(value).take_back(place).take_front());
  };
  auto outputs = [&] { return elements(op->getResult(0)); };
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case([&](LinearOp linear) {
        return outputs() * lastExtent(linear.getWeight());
      })
      .Case([&](MatmulOp matmul) {
        return outputs() *
               lastExtent(matmul.getX(),
                          matmul.getTransposeXValue() == true ? 2 : 1);
      })
      .Case([&](EinsumOp einsum) {
        return outputs() * lastExtent(einsum.getValues().front());
      })
      .Case([&](ConvOp conv) {
        return outputs() * product(shapeOf(conv.getWeight()).drop_front());
      })
      .Case([&](ConvTransposeOp conv) {
        return elements(conv.getX()) *
               product(shapeOf(conv.getWeight()).drop_front());
      })
      .Case([&](ScaledDotProductAttentionOp attention) {
        return (elements(attention.getQuery()) + outputs()) *
               lastExtent(attention.getKey(), 2);
      })
      .Case<RnnOp, GruOp, LstmOp>([&](auto recurrent) {
        double weights = 0;
        for (const Argument &argument : getArguments(op))
          if (argument.name.starts_with("weight"))
            weights += elements(argument.values.front());
        return product(shapeOf(recurrent.getX()).drop_back()) * weights;
      })
      .Default(0.0);
}

double productFlops(Operation *op, double unknown) {
  return 2 * multiplyAdds(op, unknown);
}

} // namespace mil
