//===- Interpreter.cpp - Runs a function op by op -------------------------===//

#include "lib/reference/Interpreter.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/reference/Call.h"
#include "lib/reference/Evaluator.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/weights/WeightStore.h"

#include <cstring>

using namespace mlir;

namespace mil::reference {

/// Constants up to this size are always kept, and larger ones while the total
/// is within the budget and a small part of the free memory, which spares small
/// models from decoding in each trip of a loop.
constexpr int64_t smallConstantBytes = 4096;
constexpr int64_t constantBudget = int64_t{64} << 20;

static bool makesConstants(Operation *op) {
  return isa<ConstOp>(op) || op->hasTrait<Constexpr>();
}

static std::vector<Tensor> tensorsOf(ArrayRef<RuntimeValue> values) {
  std::vector<Tensor> tensors;
  for (const RuntimeValue &value : values)
    tensors.push_back(value.tensor);
  return tensors;
}

Interpreter::Interpreter(func::FuncOp function, Rounding rounding,
                         Listener listener)
    : function(function), rounding(rounding), listener(std::move(listener)) {
  function.walk([&](Block *block) { findLastUses(*block); });
}

/// Calls `found` with the last op of `block` that uses `value`. A `cond` is
/// looked into, so that its branches can update a list in place.
static void findLastUsers(Value value, Block &block,
                          function_ref<void(Operation *)> found) {
  Operation *last = nullptr;
  for (Operation *user : value.getUsers()) {
    user = block.findAncestorOpInBlock(*user);
    if (user && (!last || last->isBeforeInBlock(user)))
      last = user;
  }
  if (!last)
    return;
  found(last);
  if (isa<CondOp>(last))
    for (Region &branch : last->getRegions())
      findLastUsers(value, branch.front(), found);
}

void Interpreter::findLastUses(Block &block) {
  auto note = [&](Value value) {
    findLastUsers(value, block,
                  [&](Operation *user) { lastUses[user].push_back(value); });
  };
  llvm::for_each(block.getArguments(), note);
  for (Operation &op : block)
    if (!makesConstants(&op))
      llvm::for_each(op.getResults(), note);
}

void Interpreter::define(Value value, RuntimeValue contents) {
  if (!value.use_empty())
    live[value] = std::move(contents);
}

void Interpreter::freeAfter(Operation *op) {
  if (auto found = lastUses.find(op); found != lastUses.end())
    for (Value value : found->second)
      live.erase(value);
}

FailureOr<RuntimeValue> Interpreter::readConstant(Value value) {
  if (auto found = constants.find(value); found != constants.end())
    return found->second;
  if (isa<ListType>(value.getType())) {
    FailureOr<RuntimeValue> list = readList(value.getDefiningOp<ConstOp>());
    if (succeeded(list))
      constants[value] = *list;
    return list;
  }
  Operation *op = value.getDefiningOp();
  auto exact = op && rounding == Rounding::None
                   ? op->getAttrOfType<TypedAttr>(unroundedAttrName)
                   : nullptr;
  FailureOr<Tensor> tensor =
      exact ? readTensor(exact, op) : evaluateConstant(value);
  if (failed(tensor))
    return failure();
  int64_t bytes = tensor->byteSize();
  if (bytes <= smallConstantBytes ||
      (constantBytes + bytes <= constantBudget &&
       fitsInMemory(4 * (constantBytes + bytes)))) {
    // What is kept must not change with the weight file.
    if (weightsOf(value.getContext()).isInFile(*tensor))
      *tensor = tensor->clone();
    constants[value] = {*tensor};
    constantBytes += bytes;
  }
  return RuntimeValue{*tensor};
}

FailureOr<Interpreter::Values> Interpreter::readOperands(Operation *op) {
  Values operands;
  for (Value operand : op->getOperands()) {
    auto found = live.find(operand);
    FailureOr<RuntimeValue> value =
        found != live.end() ? found->second : readConstant(operand);
    if (failed(value))
      return failure();
    operands.push_back(std::move(*value));
  }
  return operands;
}

LogicalResult Interpreter::start(ArrayRef<Tensor> arguments) {
  live.clear();
  states.clear();
  trips = 0;
  if (!function.getBody().hasOneBlock())
    return function.emitError("expected a function with one block");
  if (arguments.size() != function.getNumArguments())
    return function.emitError(fmt::format("got {} inputs; expected {}",
                                          arguments.size(),
                                          function.getNumArguments()));
  for (auto [argument, tensor] :
       llvm::zip(function.getArguments(), arguments)) {
    Type type = argument.getType();
    if (!tensor || !isa<RankedTensorType, StateType>(type) ||
        toDType(type) != tensor.dtype() ||
        failed(verifyCompatibleShape(shapeOf(argument), tensor.shape())))
      return emitError(argument.getLoc(),
                       fmt::format("input '{}' is {}; expected {}",
                                   inputName(function, argument.getArgNumber()),
                                   tensor ? tensor.typeName() : "missing",
                                   spell(type)));
    if (isa<StateType>(type)) {
      states.emplace_back(tensor, std::make_shared<Tensor>(tensor));
      define(argument, {.state = states.back().second});
    } else {
      define(argument, {tensor});
    }
  }
  return success();
}

void Interpreter::holdStates(ArrayRef<Tensor> values) {
  for (auto [state, value] : llvm::zip_equal(states, values))
    *state.second = value;
}

LogicalResult Interpreter::runBody(ArrayRef<Tensor> arguments,
                                   function_ref<void()> afterEach) {
  if (failed(start(arguments)))
    return failure();
  for (Operation &op : function.front().without_terminator()) {
    if (failed(execute(&op)))
      return failure();
    if (afterEach)
      afterEach();
  }
  return success();
}

FailureOr<std::vector<Tensor>> Interpreter::inspect() {
  FailureOr<Values> values = readOperands(function.front().getTerminator());
  if (failed(values))
    return failure();
  std::vector<Tensor> tensors = tensorsOf(*values);
  for (const auto &[argument, state] : states)
    tensors.push_back(*state);
  return tensors;
}

FailureOr<std::vector<Tensor>> Interpreter::finish() {
  Operation *terminator = function.front().getTerminator();
  FailureOr<Values> values = readOperands(terminator);
  if (failed(values))
    return failure();
  live.clear();

  // Outputs and new states may share memory with an argument, so all are copied
  // before any argument is overwritten.
  std::vector<Tensor> outputs;
  for (auto [index, type, value] :
       llvm::enumerate(terminator->getOperandTypes(), *values)) {
    if (!value.tensor)
      return terminator->emitError(
          fmt::format("output '{}' is {}; expected a tensor or a dictionary",
                      outputName(function, index), spell(type)));
    DType declared = toDType(type).value_or(value.tensor.dtype());
    outputs.push_back(declared == value.tensor.dtype()
                          ? value.tensor.clone()
                          : value.tensor.cast(declared));
  }
  llvm::erase_if(states, [](const auto &state) {
    return state.first.bytes() == state.second->bytes();
  });
  for (auto &[argument, state] : states)
    *state = state->clone();
  for (auto &[argument, state] : states)
    std::memcpy(argument.bytes(), state->bytes(), argument.byteSize());
  states.clear();
  return outputs;
}

FailureOr<Interpreter::Values> Interpreter::runBlock(Block &block,
                                                     Values arguments) {
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments)) {
    if (value.tensor &&
        failed(checkDeclaredShape(block.getParentOp(), argument, value.tensor)))
      return failure();
    define(argument, std::move(value));
  }
  for (Operation &op : block.without_terminator())
    if (failed(execute(&op)))
      return failure();
  FailureOr<Values> results = readOperands(block.getTerminator());
  freeAfter(block.getTerminator());
  return results;
}

static FailureOr<bool> isTrue(Operation *op, const Tensor &condition) {
  if (condition.size() != 1)
    return emitOpError(
        op, fmt::format("the condition has shape {}; expected one element",
                        spellShape(condition.shape())));
  return condition.getInt(0) != 0;
}

FailureOr<Interpreter::Values> Interpreter::runLoop(Operation *op,
                                                    Values variables) {
  while (true) {
    FailureOr<Values> condition = runBlock(op->getRegion(0).front(), variables);
    if (failed(condition))
      return failure();
    FailureOr<bool> continues = isTrue(op, condition->front().tensor);
    if (failed(continues))
      return failure();
    if (!*continues)
      return variables;
    if (absl::Status status = checkLoopTrips(++trips); !status.ok())
      return emitOpError(op, messageOf(status));
    if (isInterrupted())
      return emitOpError(op, interruptedMessage);
    FailureOr<Values> next =
        runBlock(op->getRegion(1).front(), std::move(variables));
    if (failed(next))
      return failure();
    variables = std::move(*next);
  }
}

FailureOr<Interpreter::Values> Interpreter::runOp(Operation *op,
                                                  Values operands) {
  if (isa<CondOp>(op)) {
    FailureOr<bool> first = isTrue(op, operands.front().tensor);
    if (failed(first))
      return failure();
    return runBlock(op->getRegion(*first ? 0 : 1).front(), {});
  }
  if (isa<WhileLoopOp>(op))
    return runLoop(op, std::move(operands));
  if (isa<IdentityOp>(op))
    return operands;
  // `execute` does the rounding, so that a listener sees what went in.
  if (isa<CastOp>(op) && toDType(op->getResult(0).getType()) == DType::Fp16)
    return Values{{operands.front().tensor.cast(DType::Fp32)}};
  if (isa<ReadStateOp>(op))
    return Values{{*operands.front().state}};
  if (auto write = dyn_cast<WriteStateOp>(op)) {
    Tensor &state = *operands[write.getInputMutable().getOperandNumber()].state;
    std::vector<Tensor> tensors = tensorsOf(operands);
    Call call(op, tensors);
    if (!call.expectShape("data", state.shape()))
      return failure();
    Tensor data = call.tensor("data");
    state = rounding == Rounding::None ? data : data.cast(state.dtype());
    return Values();
  }
  if (isListOp(op))
    return runListOp(op, operands);

  FailureOr<std::vector<Tensor>> results =
      reference::define(op, tensorsOf(operands));
  if (failed(results))
    return failure();
  return llvm::map_to_vector<4>(
      *results, [](const Tensor &tensor) { return RuntimeValue{tensor}; });
}

LogicalResult Interpreter::execute(Operation *op) {
  if (makesConstants(op))
    return success();
  FailureOr<Values> operands = readOperands(op);
  if (failed(operands))
    return failure();
  std::vector<Tensor> inputs = tensorsOf(*operands);
  // Freeing first lets an op update a list that nothing else holds in place.
  if (op->getNumRegions() == 0)
    freeAfter(op);
  FailureOr<Values> results = runOp(op, std::move(*operands));
  if (failed(results))
    return failure();
  freeAfter(op);

  bool rounds = rounding == Rounding::All ||
                (rounding == Rounding::Stored && isa<CastOp>(op));
  std::vector<Tensor> unrounded = tensorsOf(*results);
  for (auto [value, result] : llvm::zip(op->getResults(), *results)) {
    if (!result.tensor)
      continue;
    if (failed(checkDeclaredShape(op, value, result.tensor)))
      return failure();
    if (rounds && toDType(value.getType()) == DType::Fp16)
      result.tensor = result.tensor.cast(DType::Fp16);
  }
  if (listener)
    listener({op, inputs, unrounded, tensorsOf(*results)});
  for (auto [value, result] : llvm::zip(op->getResults(), *results))
    define(value, std::move(result));

  for (auto [value, input] : llvm::zip(op->getOperands(), inputs))
    if (input && value.getDefiningOp<ConstOp>() && !constants.contains(value))
      weightsOf(op->getContext()).release(input);
  return success();
}

} // namespace mil::reference
