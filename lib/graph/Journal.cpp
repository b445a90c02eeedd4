//===- Journal.cpp - Changes to the IR that can be taken back -------------===//

#include "lib/graph/Journal.h"

using namespace mlir;

namespace mil::graph {

LogicalResult Journal::attempt(function_ref<LogicalResult()> edit) {
  size_t start = undos.size();
  ++depth;
  LogicalResult result = edit();
  if (failed(result))
    for (; undos.size() > start; undos.pop_back())
      undos.back()();
  if (--depth == 0)
    undos.clear();
  return result;
}

void Journal::setType(Value value, Type type) {
  if (type == value.getType())
    return;
  undos.emplace_back(
      [value, old = value.getType()]() mutable { value.setType(old); });
  value.setType(type);
}

void Journal::setOperand(OpOperand &operand, Value value) {
  undos.emplace_back([op = operand.getOwner(),
                      index = operand.getOperandNumber(),
                      old = operand.get()] { op->setOperand(index, old); });
  operand.set(value);
}

SmallVector<Argument> argumentsWith(Operation *op, ArrayRef<Argument> changes) {
  SmallVector<Argument> arguments = getArguments(op);
  llvm::erase_if(arguments, [&](const Argument &argument) {
    return llvm::any_of(changes, [&](const Argument &change) {
      return change.name == argument.name;
    });
  });
  llvm::append_range(arguments, changes);
  return arguments;
}

static void bindAll(MILOp op, ArrayRef<Argument> arguments) {
  OperationState state(op.getLoc(), op->getName());
  addArguments(state, op.getSchema(), arguments);
  op->setOperands(state.operands);
  for (NamedAttribute segments : state.attributes)
    op->setInherentAttr(segments.getName(), segments.getValue());
}

void Journal::rebind(MILOp op, ArrayRef<Argument> changes) {
  undos.emplace_back([op, old = getArguments(op)] { bindAll(op, old); });
  bindAll(op, argumentsWith(op, changes));
}

void Journal::moveBefore(Operation *op, Operation *next) {
  // A terminator never moves, so the op has a successor.
  undos.emplace_back([op, old = op->getNextNode()] { op->moveBefore(old); });
  op->moveBefore(next);
}

void Journal::saveAttributes(Operation *op) {
  undos.emplace_back(
      [op, old = op->getAttrDictionary()] { op->setAttrs(old); });
}

void Journal::erase(Operation *op) {
  if (beforeErase)
    beforeErase(op);
  op->erase();
}

void Journal::notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) {
  undos.emplace_back([this, op] { erase(op); });
}

} // namespace mil::graph
