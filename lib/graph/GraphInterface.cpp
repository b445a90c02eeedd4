//===- GraphInterface.cpp - A graph's names, inputs and outputs -----------===//

#include "lib/graph/Graph.h"

#include "dialect/ops/Checks.h"
#include "lib/graph/ResizeInputs.h"
#include "lib/graph/Retyper.h"
#include "lib/interchange/Expressible.h"
#include "lib/model/InterfaceEdits.h"
#include "lib/package/Report.h"
#include "lib/package/rules/Rules.h"

using namespace mlir;

namespace mil::graph {

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

void Graph::noteName(Value value) {
  if (StringRef name = nameOf(value); named && !name.empty())
    (*named)[name].push_back(handles.of(value));
}

void Graph::setName(OpResult value, StringRef name) {
  renameValue(value, name);
  noteName(value);
}

Value Graph::find(StringRef name) {
  if (Value input = findInput(function, name))
    return input;
  if (OpOperand *output = findOutput(function, name))
    return output->get();
  if (!named) {
    named.emplace();
    function.getBody().walk([&](Operation *op) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          for (Value argument : block.getArguments())
            noteName(argument);
      for (Value result : op->getResults())
        noteName(result);
    });
  }
  SmallVector<Handles::Id, 1> holders = named->lookup(name);
  for (Handles::Id id : llvm::reverse(holders))
    if (handles.isAlive(id) && nameOf(*handles.value(id)) == name)
      return *handles.value(id);
  return {};
}

LogicalResult Graph::checkName(StringRef name) const {
  if (isIdentifier(name) && !isReservedName(name))
    return success();
  return failAt(nowhere(),
                "found the name '{}'; expected letters, digits and "
                "underscores, with no digit first, and no word of MIL",
                name);
}

LogicalResult Graph::checkUnused(StringRef name, Value owner) {
  MIL_CHECK(checkName(name));
  if (Value other = find(name); other && other != owner)
    return failAt(
        nowhere(), "the name '{}' is that of {}; expected a new one", name,
        other.getDefiningOp() ? describe(other.getDefiningOp()) : "an input");
  return success();
}

LogicalResult Graph::rename(StringRef from, StringRef to) {
  MIL_CHECK(checkIdle());
  Value value = find(from);
  if (!value)
    return failAt(nowhere(), "function '{}' has no value '{}'",
                  function.getName(), from);
  if (!findInput(function, from) && !findOutput(function, from))
    return rename(value, to);
  MIL_CHECK(checkUnused(to, value));
  MIL_CHECK(renameFeature(function, from, to));
  noteName(value);
  return success();
}

LogicalResult Graph::rename(Value value, StringRef name) {
  MIL_CHECK(checkIdle());
  auto argument = dyn_cast<BlockArgument>(value);
  if (argument && argument.getOwner() == &function.front())
    return rename(inputName(function, argument.getArgNumber()), name);
  // A saved program knows a value that is an output by the output's name.
  for (OpOperand &output : function.front().getTerminator()->getOpOperands())
    if (output.get() == value)
      return rename(outputName(function, output.getOperandNumber()), name);
  MIL_CHECK(checkUnused(name, value));
  if (argument)
    argument.setLoc(namedLoc(argument.getLoc(), name));
  else
    renameValue(cast<OpResult>(value), name);
  noteName(value);
  return success();
}

//===----------------------------------------------------------------------===//
// Inputs and outputs
//===----------------------------------------------------------------------===//

static LogicalResult checkElements(Location loc, StringRef name, DType type) {
  if (llvm::is_contained({DType::Fp16, DType::Fp32, DType::Int32, DType::Int8},
                         type))
    return success();
  return failAt(loc,
                "input '{}' cannot be {}; expected fp16, fp32, int32 or int8",
                name, nameOf(type));
}

FailureOr<Value> Graph::addInput(StringRef name, const Shape &shape,
                                 DType type) {
  MIL_CHECK(checkIdle());
  MIL_CHECK(checkUnused(name, nullptr));
  MIL_CHECK(checkElements(nowhere(), name, type));
  if (shape.empty() ||
      llvm::any_of(shape, [](int64_t n) { return n < 1 || n > INT32_MAX; }))
    return failAt(nowhere(),
                  "found the shape {} for input '{}'; expected at least one "
                  "axis, and extents from 1 to {}",
                  spellShape(shape), name, INT32_MAX);
  MIL_CHECK(reportAt(nowhere(), checkShape(ArrayRef(shape))));
  FailureOr<BlockArgument> input = mil::addInput(
      function,
      RankedTensorType::get(shape, toElementType(function.getContext(), type)),
      name);
  MIL_CHECK(input);
  return Value(*input);
}

LogicalResult Graph::removeInput(StringRef name) {
  MIL_CHECK(checkIdle());
  if (Value input = findInput(function, name); input && input.use_empty())
    handles.forget(input);
  return dropInput(function, name);
}

LogicalResult Graph::addOutput(Value value, StringRef name) {
  MIL_CHECK(checkIdle());
  if (value.getParentBlock() != &function.front())
    return failAt(nowhere(),
                  "{} is inside {}; expected an output of the function's own "
                  "block",
                  describe(value),
                  describe(value.getParentBlock()->getParentOp()));
  if (!isa<RankedTensorType, DictType>(value.getType()))
    return failAt(nowhere(), "{} cannot be an output; expected a tensor",
                  describe(value));
  if (name.empty() && (name = nameOf(value)).empty())
    return failAt(nowhere(), "{} has no name; expected one for the output",
                  describe(value));
  MIL_CHECK(checkUnused(name, value));
  MIL_CHECK(mil::addOutput(function, value, name));
  noteName(value);
  return success();
}

LogicalResult Graph::removeOutput(StringRef name) {
  MIL_CHECK(checkIdle());
  return dropOutput(function, name);
}

LogicalResult Graph::setElements(BlockArgument input, DType type) {
  auto old = dyn_cast<RankedTensorType>(input.getType());
  if (!old)
    return failAt(nowhere(), "{} keeps its elements; expected a tensor",
                  describe(input));
  if (toDType(old) == type)
    return success();
  MIL_CHECK(checkElements(nowhere(), nameOf(input), type));
  // A cast takes the new elements as they are.
  SmallVector<OpOperand *> others;
  for (OpOperand &use : input.getUses())
    if (!isa<CastOp>(use.getOwner()))
      others.push_back(&use);
  journal.setType(input, old.clone(toElementType(input.getContext(), type)));
  if (!others.empty()) {
    Tensor name(DType::String, {});
    name.as<std::string>()[0] = spell(old.getElementType());
    FailureOr<Operation *> cast =
        build("cast", {{"x", {Operand(input)}}, {"dtype", {Operand(name)}}});
    MIL_CHECK(cast);
    for (OpOperand *use : others)
      journal.setOperand(*use, (*cast)->getResult(0));
  }
  Retyper retyper(function, journal);
  retyper.noteRetyped(input, old);
  return retyper.run();
}

LogicalResult Graph::setInputs(const FlexibleShapes &shapes,
                               const std::map<std::string, DType> &types) {
  MIL_CHECK(checkIdle());
  MIL_CHECK(journal.attempt([&]() -> LogicalResult {
    if (!shapes.empty())
      MIL_CHECK(resizeInputs(function, shapes, journal));
    for (const auto &[name, type] : types) {
      BlockArgument input = findInput(function, name);
      if (!input)
        return failAt(nowhere(), "function '{}' has no input '{}'",
                      function.getName(), name);
      MIL_CHECK(setElements(input, type));
    }
    return success();
  }));
  for (const std::string &name : llvm::make_first_range(types)) {
    Value input = findInput(function, name);
    for (Operation *user : llvm::to_vector(input.getUsers())) {
      if (!isa<CastOp>(user) ||
          user->getResult(0).getType() != input.getType() ||
          llvm::any_of(user->getUsers(),
                       [](Operation *op) { return !isa<MILOp>(op); }))
        continue;
      user->getResult(0).replaceAllUsesWith(input);
      journal.erase(user);
    }
    noteRetypedFeature(function, name);
  }
  return success();
}

} // namespace mil::graph
