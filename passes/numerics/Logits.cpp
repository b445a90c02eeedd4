//===- Logits.cpp - Which outputs are scores of classes -------------------===//

#include "passes/numerics/Logits.h"

#include "dialect/Constants.h"
#include "dialect/Program.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

bool namesLogits(StringRef name) { return name.contains_insensitive("logit"); }

bool givesLogits(func::FuncOp function, unsigned output) {
  if (namesLogits(outputName(function, output)))
    return true;
  Operation *op =
      function.front().getTerminator()->getOperand(output).getDefiningOp();
  while (isa_and_present<CastOp, IdentityOp, SqueezeOp, ExpandDimsOp>(op) ||
         (isa_and_present<AddOp>(op) && isConstant(op->getOperand(1))))
    op = op->getOperand(0).getDefiningOp();
  if (!isa_and_present<LinearOp, MatmulOp>(op) ||
      !isConstant(op->getOperand(1)) || rankOf(op->getOperand(1)) != 2 ||
      rankOf(op->getResult(0)) == 0)
    return false;
  constexpr int64_t fewestClasses = 1000;
  int64_t classes = shapeOf(op->getResult(0)).back();
  return classes >= fewestClasses &&
         classes > *llvm::min_element(shapeOf(op->getOperand(1)));
}

} // namespace mil
