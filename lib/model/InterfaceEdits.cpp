//===- InterfaceEdits.cpp - Edits of a function's inputs and outputs ------===//

#include "lib/model/InterfaceEdits.h"

#include "dialect/FlexibleShapes.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/interchange/Expressible.h"
#include "lib/model/OpenModels.h"
#include "lib/package/Description.h"
#include "lib/package/DescriptionEdits.h"
#include "lib/package/Report.h"
#include "lib/package/rules/Rules.h"

using namespace mlir;

namespace mil {

static Location placeOf(func::FuncOp function) {
  return sourceLoc(function.getLoc());
}

/// The model that holds the function, with its descriptions settled. Null if
/// there is none, or if it has no description to keep in step.
static Specification *settledModel(func::FuncOp function) {
  Specification *model = modelHolding(function->getParentOfType<ModuleOp>());
  if (!model || (!model->description && !model->isPipeline()))
    return nullptr;
  settleDescriptions(*model, placeOf(function));
  return model;
}

static Operation *returnOf(func::FuncOp function) {
  return function.front().getTerminator();
}

static void updateType(func::FuncOp function) {
  function.setType(FunctionType::get(function.getContext(),
                                     function.front().getArgumentTypes(),
                                     returnOf(function)->getOperandTypes()));
}

/// Features without a name go by their position, which an edit may change.
static void spellNames(func::FuncOp function) {
  mlir::Builder builder(function);
  for (unsigned index : llvm::seq(function.getNumArguments()))
    function.setArgAttr(index, nameAttrName,
                        builder.getStringAttr(inputName(function, index)));
  for (unsigned index : llvm::seq(function.getNumResults()))
    function.setResultAttr(index, nameAttrName,
                           builder.getStringAttr(outputName(function, index)));
}

static DictionaryAttr named(MLIRContext *context, StringRef name) {
  mlir::Builder builder(context);
  return builder.getDictionaryAttr(
      builder.getNamedAttr(nameAttrName, builder.getStringAttr(name)));
}

BlockArgument findInput(func::FuncOp function, StringRef name) {
  for (BlockArgument input : function.getArguments())
    if (inputName(function, input.getArgNumber()) == name)
      return input;
  return {};
}

OpOperand *findOutput(func::FuncOp function, StringRef name) {
  for (OpOperand &output : returnOf(function)->getOpOperands())
    if (outputName(function, output.getOperandNumber()) == name)
      return &output;
  return nullptr;
}

static LogicalResult refuseAbsent(func::FuncOp function, StringRef what,
                                  StringRef name) {
  return failAt(placeOf(function), "function '{}' has no {} '{}'",
                function.getName(), what, name);
}

LogicalResult checkNewFeatureName(func::FuncOp function, StringRef name) {
  Location loc = placeOf(function);
  if (!isIdentifier(name))
    return failAt(loc,
                  "found the name '{}'; expected letters, digits and "
                  "underscores, with no digit first",
                  name);
  if (isReservedName(name))
    return failAt(loc, "'{}' is a reserved name, which Core ML refuses", name);
  if (findInput(function, name) || findOutput(function, name))
    return failAt(loc, "function '{}' already has an input or an output '{}'",
                  function.getName(), name);
  const Specification *model = settledModel(function);
  if (model && model->isPipeline() && !stagesWith(*model, name).empty())
    return failAt(loc, "a stage of the pipeline already has a feature '{}'",
                  name);
  return success();
}

void renameValue(OpResult value, StringRef name) {
  Operation *op = value.getOwner();
  SmallVector<StringRef> names = llvm::map_to_vector(
      op->getResults(), [](Value result) { return nameOf(result); });
  std::optional<StringRef> opName = opNameOf(op);
  if (opName ? *opName == nameOf(value) : names.front().empty())
    opName = name;
  names[value.getResultNumber()] = name;
  op->setLoc(namedLoc(op->getLoc(), names, opName));
}

static void renameInProgram(func::FuncOp function, StringRef from,
                            StringRef to) {
  auto name = StringAttr::get(function.getContext(), to);
  if (BlockArgument input = findInput(function, from)) {
    FlexibleShapes shapes = getFlexibleShapes(function);
    function.setArgAttr(input.getArgNumber(), nameAttrName, name);
    input.setLoc(namedLoc(input.getLoc(), to));
    if (auto entry = shapes.extract(from.str())) {
      shapes[to.str()] = std::move(entry.mapped());
      setFlexibleShapes(function, shapes);
    }
  }
  while (OpOperand *output = findOutput(function, from)) {
    function.setResultAttr(output->getOperandNumber(), nameAttrName, name);
    if (auto result = dyn_cast<OpResult>(output->get());
        result && nameOf(result) == from)
      renameValue(result, to);
  }
}

LogicalResult renameFeature(func::FuncOp function, StringRef from,
                            StringRef to) {
  Specification *model = settledModel(function);
  std::vector<const Specification *> stages;
  if (model && model->isPipeline())
    stages = stagesWith(*model, from);
  if (stages.empty() && !findInput(function, from) &&
      !findOutput(function, from))
    return refuseAbsent(function, "input, state or output", from);
  if (from == to)
    return success();
  if (failed(checkNewFeatureName(function, to)))
    return failure();
  for (const Specification *stage : stages)
    if (!stage->program() && !nmsParametersOf(*stage))
      return failAt(placeOf(function),
                    "cannot rename '{}' in the pipeline's {} stage", from,
                    nameOf(stage->kind));

  renameInProgram(function, from, to);
  for (const Specification *stage : stages)
    if (stage->program())
      renameInProgram(defaultFunction(stage->program()), from, to);
  if (model)
    DescribedFeature(*model, function.getName(), from).rename(to);
  return success();
}

FailureOr<BlockArgument> addInput(func::FuncOp function, Type type,
                                  StringRef name) {
  if (failed(checkNewFeatureName(function, name)))
    return failure();
  unsigned index = function.getNumArguments();
  if (failed(function.insertArgument(index, type,
                                     named(function.getContext(), name),
                                     namedLoc(placeOf(function), name))))
    return failure();
  return function.getArgument(index);
}

LogicalResult dropInput(func::FuncOp function, StringRef name) {
  BlockArgument input = findInput(function, name);
  if (!input)
    return refuseAbsent(function, "input", name);
  if (!input.use_empty())
    return failAt(placeOf(function),
                  "cannot drop the input '{}', which {} uses", name,
                  describe(*input.user_begin()));
  spellNames(function);
  LogicalResult erased = function.eraseArgument(input.getArgNumber());
  pruneFlexibleShapes(function);
  return erased;
}

LogicalResult addOutput(func::FuncOp function, Value value, StringRef name) {
  if (failed(checkNewFeatureName(function, name)))
    return failure();
  unsigned index = function.getNumResults();
  if (failed(function.insertResult(index, value.getType(),
                                   named(function.getContext(), name))))
    return failure();
  returnOf(function)->insertOperands(index, value);
  if (auto result = dyn_cast<OpResult>(value); result && nameOf(value).empty())
    renameValue(result, name);
  if (Specification *model = settledModel(function))
    DescribedFeature(*model, function.getName(), name).setExposed(true);
  return success();
}

LogicalResult dropOutput(func::FuncOp function, StringRef name) {
  OpOperand *output = findOutput(function, name);
  if (!output)
    return refuseAbsent(function, "output", name);
  if (const Specification *model = settledModel(function);
      model && model->isPipeline() &&
      stagesWith(*model, name).back()->program() != function->getParentOp())
    return failAt(placeOf(function),
                  "a later stage of the pipeline needs the output '{}'", name);
  spellNames(function);
  unsigned index = output->getOperandNumber();
  returnOf(function)->eraseOperand(index);
  return function.eraseResult(index);
}

void noteRetypedFeature(func::FuncOp function, StringRef name) {
  updateType(function);
  Value value = findInput(function, name);
  if (OpOperand *output = findOutput(function, name))
    value = output->get();
  Specification *model = settledModel(function);
  // A stage of another kind decides what passes to it or from it.
  if (value && model &&
      llvm::all_of(stagesWith(*model, name),
                   [](const Specification *stage) { return stage->program(); }))
    DescribedFeature(*model, function.getName(), name)
        .setElements(value.getType());
}

} // namespace mil
