//===- Kernels.cpp - Matrices as the kernels of 1x1 convolutions ----------===//

#include "passes/transforms/ane/Kernels.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/transposes/Weights.h"

using namespace mlir;

namespace mil {

/// A palette's two axes of its own stay last.
Extents Kernels::kernelShape(Value value) const {
  Extents shape(shapeOf(value));
  shape.insert(shape.begin() + 2, axes, 1);
  return shape;
}

bool Kernels::accepts(Value matrix) {
  Operation *op = matrix.getDefiningOp();
  return !op || !op->hasTrait<Constexpr>() ||
         (hasKnownParameters(op) && llvm::all_of(op->getOperands(), accepts));
}

Operation *Kernels::extend(Builder &builder, Operation *compressed) {
  SmallVector<Argument> changes;
  for (OpOperand &operand : compressed->getOpOperands()) {
    const ParamSchema &param = getParam(operand);
    Value part = operand.get();
    if (param.name == "shape") {
      Extents shape = kernelShape(compressed->getResult(0));
      changes.emplace_back(
          param.name,
          builder.constant(toDenseAttr(
              part.getContext(),
              Tensor::fromInts(DType::UInt32, {std::ssize(shape)}, shape))));
    } else if (param.kind == ParamKind::Int) {
      changes.emplace_back(
          param.name, builder.integer(positiveAxis(
                          *matchInt(part), rankOf(compressed->getResult(0)))));
    } else if (param.kind == ParamKind::Tensor && rankOf(part) >= 2) {
      changes.emplace_back(param.name, of(builder.getOpBuilder(), part));
    } else if (auto values = dyn_cast<OpResult>(part);
               values.getResultNumber() != 0) {
      // The nonzero values of a sparse weight come from the op that gives its
      // mask.
      Value mask = of(builder.getOpBuilder(), values.getOwner()->getResult(0));
      changes.emplace_back(param.name, mask.getDefiningOp()->getResult(1));
    }
  }
  return builder.recreate(compressed, changes);
}

Value Kernels::of(OpBuilder &opBuilder, Value matrix) {
  if (Value known = kernels.lookup(matrix))
    return known;
  OpBuilder::InsertionGuard guard(opBuilder);
  opBuilder.setInsertionPointAfterValue(matrix);
  Builder builder(opBuilder, matrix.getLoc());
  Operation *op = matrix.getDefiningOp();
  Value kernel = op && op->hasTrait<Constexpr>()
                     ? extend(builder, op)->getResult(0)
                     : withUnitAxes(builder, matrix, kernelShape(matrix));
  if (isConstant(matrix))
    kernel.getDefiningOp()->setLoc(op->getLoc());
  return kernels[matrix] = kernel;
}

} // namespace mil
