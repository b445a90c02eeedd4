//===- InnerValues.cpp - Making a function's inner values outputs ---------===//

#include "lib/engine/InnerValues.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/engine/Step.h"
#include "lib/support/Status.h"
#include "passes/analysis/NearestWeight.h"

using namespace mlir;

namespace mil {

Place placeOf(Value value) {
  Operation *op = value.getDefiningOp();
  return {nameOf(value).str(), op ? kindOf(op).str() : "",
          sourceLine(value.getLoc()), op ? nearestWeight(op).str() : ""};
}

static SmallVector<Value> innerValues(func::FuncOp function) {
  SmallVector<Value> values;
  for (Operation &op : function.front())
    for (Value value : op.getResults())
      if (isa<RankedTensorType>(value.getType()) && !nameOf(value).empty())
        values.push_back(value);
  return values;
}

absl::StatusOr<std::vector<InnerValue>>
listInnerValues(const Engine::Models &models, StringRef functionName) {
  std::vector<InnerValue> values;
  auto collect = [&](Model &model) {
    for (ModuleOp program : model.programs()) {
      func::FuncOp function = selectFunction(program, functionName);
      if (!function)
        return failure();
      for (Value value : innerValues(function))
        if (!isConstant(value))
          values.push_back({placeOf(value), shapeOf(value).vec()});
    }
    return success();
  };
  for (const std::shared_ptr<LoadedModel> &model : models)
    MIL_RETURN_IF_ERROR(model->use(collect));

  llvm::StringMap<int> remaining;
  for (const InnerValue &value : values)
    ++remaining[value.place.name];
  std::erase_if(values, [&](const InnerValue &value) {
    return --remaining[value.place.name] > 0;
  });
  return values;
}

std::vector<std::string> exposeValues(func::FuncOp function,
                                      const NamePatterns &patterns) {
  Builder builder(function.getContext());
  SmallVector<DictionaryAttr> attributes;
  llvm::StringSet<> taken;
  auto addName = [&](StringRef name) {
    taken.insert(name);
    attributes.push_back(builder.getDictionaryAttr(
        builder.getNamedAttr(nameAttrName, builder.getStringAttr(name))));
  };
  for (unsigned i = 0; i < function.getNumResults(); ++i)
    addName(outputName(function, i));

  Operation *terminator = function.front().getTerminator();
  SmallVector<Value> results(terminator->getOperands());
  std::vector<std::string> matched;
  for (Value value : innerValues(function)) {
    StringRef name = nameOf(value);
    if (isConstant(value) ? !patterns.spells(name) : !patterns.matches(name))
      continue;
    matched.push_back(name.str());
    if (!taken.contains(name)) {
      addName(name);
      results.push_back(value);
    }
  }
  terminator->setOperands(results);
  function.setFunctionType(builder.getFunctionType(
      function.getArgumentTypes(), terminator->getOperandTypes()));
  function.setAllResultAttrs(attributes);
  return matched;
}

} // namespace mil
