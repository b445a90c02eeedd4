//===- Flops.cpp - The arithmetic that an op takes ------------------------===//

#include "passes/analysis/Flops.h"

#include "dialect/Types.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mil {

static double productOf(ArrayRef<int64_t> extents) {
  double product = 1;
  for (int64_t extent : extents)
    product *= ShapedType::isDynamic(extent) ? 0 : static_cast<double>(extent);
  return product;
}

double elementCountOf(Value value) {
  return isa<RankedTensorType, StateType>(value.getType())
             ? productOf(shapeOf(value))
             : 0;
}

/// The extent of an axis that is counted from the end, starting at 1.
static double lastExtent(Value value, size_t place = 1) {
  return productOf(shapeOf(value).take_back(place).take_front());
}

static double multiplyAdds(Operation *op) {
  auto outputs = [&] { return elementCountOf(op->getResult(0)); };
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
        return outputs() * productOf(shapeOf(conv.getWeight()).drop_front());
      })
      .Case([&](ConvTransposeOp conv) {
        return elementCountOf(conv.getX()) *
               productOf(shapeOf(conv.getWeight()).drop_front());
      })
      .Case([&](ScaledDotProductAttentionOp attention) {
        return (elementCountOf(attention.getQuery()) + outputs()) *
               lastExtent(attention.getKey(), 2);
      })
      .Case<RnnOp, GruOp, LstmOp>([&](auto recurrent) {
        double weights = 0;
        for (const Argument &argument : getArguments(op))
          if (argument.name.starts_with("weight"))
            weights += elementCountOf(argument.values.front());
        return productOf(shapeOf(recurrent.getX()).drop_back()) * weights;
      })
      .Default(0.0);
}

double productFlops(Operation *op) { return 2 * multiplyAdds(op); }

} // namespace mil
