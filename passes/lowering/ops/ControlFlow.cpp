//===- ControlFlow.cpp - Branches, loops and states -----------------------===//
//
//
// A state is a variable that holds its current tensor. `cond` and `while_loop`
// carry the states that they write, beside their own values.
//
//===----------------------------------------------------------------------===//

#include "passes/lowering/ops/Families.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace mil::lowering {

static bool isState(Value value) { return isa<StateType>(value.getType()); }

/// The variables of `values`, which become the results of `op`, then those of
/// the states that it may write, and last the spare rows of the lists.
static SmallVector<Variable> variablesOf(Lowerer &b, Operation *op,
                                         Arrays &values) {
  llvm::SetVector<Array *> variables;
  for (Array &value : values)
    if (value)
      variables.insert(&value);
  op->walk([&](Operation *inner) {
    if (!isa<ReadStateOp>(inner))
      for (Value operand : inner->getOperands())
        if (Array *state = b.stateOf(operand))
          variables.insert(state);
  });
  SmallVector<Variable> all(variables.begin(), variables.end());
  for (auto [value, type] : llvm::zip(values, op->getResultTypes()))
    if (isa<ListType>(type))
      all.push_back(&value.spareRows);
  return all;
}

/// Gives `result` the variable of the state that all of `sources` are.
static void forwardState(Lowerer &b, Value result, ValueRange sources) {
  b.require(llvm::all_of(sources,
                         [&](Value source) {
                           return b.hasFailed() ||
                                  b.stateOf(source) ==
                                      b.stateOf(sources.front());
                         }),
            "cannot choose between two states at run time");
  b.aliasState(result, b.stateOf(sources.front()));
}

/// The extents that all of `values` declare alike, with the others dynamic.
static SmallVector<int64_t> commonShape(Lowerer &b, ValueRange values) {
  SmallVector<int64_t> shape(b.arrayTypeOf(values.front()).getShape());
  for (Value value : values)
    for (auto [extent, other] :
         llvm::zip(shape, b.arrayTypeOf(value).getShape()))
      if (extent != other)
        extent = ShapedType::kDynamic;
  return shape;
}

static Value yielded(Region &region, unsigned position) {
  return region.front().getTerminator()->getOperand(position);
}

/// Lowers a block, and assigns its results to the variables that are not
/// states.
static void assignResults(Lowerer &b, Region &region, ArrayRef<Array> arguments,
                          Arrays &variables) {
  for (auto [variable, result] :
       llvm::zip(variables, b.lowerBlock(region.front(), arguments))) {
    b.require(!result.labels, "cannot pass a class label out of a block");
    if (variable)
      variable = result;
  }
}

static Arrays lowerCond(Lowerer &b, CondOp op) {
  auto sourcesOf = [&](OpResult result) {
    return SmallVector<Value>{
        yielded(op.getThenRegion(), result.getResultNumber()),
        yielded(op.getElseRegion(), result.getResultNumber())};
  };
  Scalar predicate = b.scalar(op.getPred());
  Arrays results;
  for (OpResult result : op->getResults()) {
    Type type = b.arrayTypeOf(result).getElementType();
    Array placeholder =
        b.empty(b.placeholderShape(sourcesOf(result).front()), type);
    results.push_back(
        isState(result)
            ? Array()
            : b.adopt(b.castTo(placeholder, commonShape(b, sourcesOf(result))),
                      type));
  }
  b.branch(
      predicate, variablesOf(b, op, results),
      [&] { assignResults(b, op.getThenRegion(), {}, results); },
      [&] { assignResults(b, op.getElseRegion(), {}, results); }, true);
  for (OpResult result : op->getResults())
    if (isState(result))
      forwardState(b, result, sourcesOf(result));
  return results;
}

static Arrays lowerWhileLoop(Lowerer &b, WhileLoopOp op) {
  Region &test = op.getCondRegion(), &body = op.getBodyRegion();
  Arrays values;
  for (auto [position, initial] : llvm::enumerate(op.getLoopVars())) {
    if (isState(initial)) {
      forwardState(b, test.getArgument(position), initial);
      forwardState(b, body.getArgument(position), initial);
      values.emplace_back();
      continue;
    }
    Array value = b.in(initial);
    values.push_back(
        b.adopt(b.checkedCastTo(
                    value, commonShape(b, {initial, yielded(body, position)})),
                value.type));
    values.back().spareRows = value.spareRows;
  }
  auto argumentsOf = [&](Region &region) {
    Arrays arguments = values;
    for (auto [argument, declared] :
         llvm::zip(arguments, region.getArguments()))
      if (argument && isa<RankedTensorType>(declared.getType()))
        argument = b.conform(argument, declared);
    return arguments;
  };
  b.loopWhile(
      variablesOf(b, op, values),
      [&] {
        b.lowerBlock(test.front(), argumentsOf(test));
        return b.hasFailed() ? false : b.scalar(yielded(test, 0));
      },
      [&] { assignResults(b, body, argumentsOf(body), values); }, true);
  for (auto [position, initial] : llvm::enumerate(op.getLoopVars()))
    if (isState(initial))
      forwardState(b, op->getResult(position),
                   {initial, yielded(body, position)});
  return values;
}

static Arrays lowerWriteState(Lowerer &b, WriteStateOp op) {
  Array &state = *b.stateOf(op.getInput());
  Array data = b.in(op.getData());
  for (auto [found, expected] : llvm::zip(data.shape, state.shape))
    b.agree(found, expected, "the extents of 'data' and of the state");
  state = b.withShape(b.round(data, state.type), state.shape);
  state.rounded = true;
  return {};
}

void addControlFlowRules(Rules &rules) {
  rules.add(lowerCond);
  rules.add(lowerWhileLoop);
  rules.add(lowerWriteState);
  rules.add([](Lowerer &b, ReadStateOp op) {
    Array value = b.in(op.getInput());
    value.rounded = true;
    return value;
  });
  rules.add([](Lowerer &b, IdentityOp op) {
    if (!isState(op.getX()))
      return b.in(op.getX());
    forwardState(b, op.getResult(), op.getX());
    return Array();
  });
}

} // namespace mil::lowering
