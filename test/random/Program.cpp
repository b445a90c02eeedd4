//===- Program.cpp - A program with inputs to run it on -------------------===//

#include "test/random/Program.h"

#include "dialect/Constants.h"
#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/TypeInference.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;

namespace mil::random {

Value Program::addInput(Type type, const Tensor &tensor) {
  func::FuncOp main = function();
  unsigned index = main.getNumArguments();
  // Removing inputs leaves gaps in the numbers, so the next follows the last.
  unsigned number =
      index ? std::stoi(inputName(main, index - 1).substr(1)) + 1 : 0;
  // Text lists inputs by name, which the zeros keep in this order.
  std::string name = fmt::format("x{:03}", number);
  (void)main.insertArgument(index, type, {}, namedLoc(main.getLoc(), {name}));
  main.setArgAttr(index, nameAttrName,
                  StringAttr::get(main.getContext(), name));
  inputs.push_back(tensor);
  return main.getArgument(index);
}

void Program::setOutputs(ValueRange values) {
  func::FuncOp main = function();
  main.front().getTerminator()->setOperands(values);
  main.removeResAttrsAttr();
  main.setFunctionType(FunctionType::get(
      main.getContext(), main.getArgumentTypes(), values.getTypes()));
  for (auto [index, value] : llvm::enumerate(values))
    main.setResultAttr(index, nameAttrName,
                       StringAttr::get(main.getContext(), nameOf(value)));
}

void Program::removeUnusedInputs() {
  for (unsigned index : llvm::reverse(llvm::seq<unsigned>(inputs.size()))) {
    if (inputs.size() == 1 || !function().getArgument(index).use_empty())
      continue;
    (void)function().eraseArgument(index);
    inputs.erase(inputs.begin() + index);
  }
  pruneFlexibleShapes(function());
}

void Program::removeUnused() {
  function().walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  removeUnusedInputs();
}

std::optional<SmallVector<Type>> inferResults(Operation *op) {
  // Inference trusts that operands fit the schema, so verify first. That fails
  // on the results only if all else is right.
  bool isValid = true;
  ScopedDiagnosticHandler handler(op->getContext(), [&](Diagnostic &error) {
    std::string message = error.str();
    isValid = StringRef(message).contains(" results; expected") ||
              StringRef(message).contains("the result is declared as");
  });
  (void)verifyAgainstSchema(op);
  TypeInference infer(op);
  if (!isValid || failed(cast<MILOp>(op).inferTypes(infer)))
    return std::nullopt;
  return llvm::to_vector(infer.getTypes());
}

TypedAttr toAttribute(MLIRContext *context, const Tensor &tensor) {
  bool inFile = tensor.dtype() != DType::String &&
                (bitWidth(tensor.dtype()) < 8 || tensor.size() > 32);
  return inFile ? *storeTensor(UnknownLoc::get(context), tensor)
                : toDenseAttr(context, tensor);
}

} // namespace mil::random
