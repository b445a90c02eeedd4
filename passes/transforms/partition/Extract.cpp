//===- Extract.cpp - Cuts out a subgraph ----------------------------------===//

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/model/Model.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/partition/Subgraph.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_EXTRACTPASS
#define GEN_PASS_DEF_EXTRACTPASS
#include "passes/transforms/partition/Extract.h.inc"

namespace {

/// Names in the interface win over those of inner values.
llvm::StringMap<Value> valuesByName(func::FuncOp function) {
  llvm::StringMap<Value> values;
  for (BlockArgument input : function.getArguments())
    values.try_emplace(inputName(function, input.getArgNumber()), input);
  for (OpOperand &output : function.front().getTerminator()->getOpOperands())
    values.try_emplace(outputName(function, output.getOperandNumber()),
                       output.get());
  for (Operation &op : function.getOps())
    for (Value result : op.getResults())
      if (!nameOf(result).empty())
        values.try_emplace(nameOf(result), result);
  return values;
}

FailureOr<SmallVector<NamedValue>>
findValues(func::FuncOp function, ArrayRef<std::string> names, bool areInputs) {
  llvm::StringMap<Value> values = valuesByName(function);
  Location loc = sourceLoc(function.getLoc());
  SmallVector<NamedValue> found;
  llvm::StringSet<> seen;
  for (const std::string &name : names) {
    Value value = values.lookup(name);
    if (!value) {
      auto nearest = llvm::min_element(
          values.keys(), [&](StringRef left, StringRef right) {
            return std::pair(left.edit_distance(name), left) <
                   std::pair(right.edit_distance(name), right);
          });
      return LogicalResult(
          emitError(loc) << fmt::format(
              "function '{}' has no value '{}' outside nested blocks{}",
              function.getName(), name,
              values.empty()
                  ? ""
                  : fmt::format("; the nearest name is '{}'", *nearest)));
    }
    bool isInterface =
        areInputs ? isa<BlockArgument>(value)
                  : llvm::is_contained(
                        function.front().getTerminator()->getOperands(), value);
    if (!isInterface && !canCrossModels(value))
      return LogicalResult(emitError(sourceLoc(value.getLoc())) << fmt::format(
                               "cannot cut at {}; expected a tensor of floats, "
                               "bools or integers up to int32",
                               describe(value)));
    if (seen.insert(name).second)
      found.push_back({value, name});
  }
  return found;
}

/// Fills in the ops that the outputs need, and the function's inputs that those
/// need beside the given ones.
void complete(func::FuncOp function, Subgraph &subgraph) {
  DenseSet<Value> given, needed;
  for (const NamedValue &input : subgraph.inputs)
    given.insert(input.value);
  for (const NamedValue &output : subgraph.outputs)
    needed.insert(output.value);

  DenseSet<Operation *> kept;
  auto isComputed = [&](Value value) {
    return needed.contains(value) && !given.contains(value) &&
           !isConstant(value);
  };
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    bool feedsRead = llvm::any_of(statesWrittenBy(&op), [&](Value state) {
      return needed.contains(state);
    });
    if (feedsRead || llvm::any_of(op.getResults(), isComputed)) {
      kept.insert(&op);
      needed.insert_range(valuesUsedBy(&op));
    }
  }
  for (Operation &op : function.front().without_terminator()) {
    if (auto write = dyn_cast<WriteStateOp>(op);
        write && kept.contains(write.getData().getDefiningOp())) {
      kept.insert(&op);
      needed.insert(write.getInput());
    }
    if (kept.contains(&op))
      subgraph.ops.push_back(&op);
  }

  Location loc = sourceLoc(function.getLoc());
  for (const NamedValue &input : subgraph.inputs)
    if (!needed.contains(input.value))
      emitWarning(loc) << fmt::format(
          "the outputs do not depend on the input '{}'", input.name);
  for (BlockArgument input : function.getArguments()) {
    if (!isComputed(input))
      continue;
    std::string name = inputName(function, input.getArgNumber());
    if (!given.empty() && !isa<StateType>(input.getType()))
      emitRemark(loc) << fmt::format(
          "'{}' stays an input, since the outputs need it", name);
    subgraph.inputs.push_back({input, name});
  }
}

struct ExtractPass : impl::ExtractPassBase<ExtractPass> {
  using Base::Base;

  LogicalResult extract(ModuleOp program) {
    auto functions = llvm::to_vector(program.getOps<func::FuncOp>());
    func::FuncOp source =
        functionName.empty() ? defaultFunction(program)
                             : program.lookupSymbol<func::FuncOp>(functionName);
    if (!source || source.isExternal())
      return emitError(sourceLoc(program.getLoc())) << fmt::format(
                 "the model has no function '{}'; expected one of {}",
                 functionName.getValue(),
                 fmt::join(llvm::map_to_vector(functions,
                                               [](func::FuncOp f) {
                                                 return f.getName().str();
                                               }),
                           ", "));

    std::vector<std::string> outputNames(outputs.begin(), outputs.end());
    if (outputNames.empty())
      for (unsigned index : llvm::seq(source.getNumResults()))
        outputNames.push_back(outputName(source, index));
    for (const std::string &name : inputs)
      if (llvm::is_contained(outputNames, name))
        return emitError(sourceLoc(source.getLoc())) << fmt::format(
                   "'{}' cannot be both an input and an output", name);
    FailureOr<SmallVector<NamedValue>> from = findValues(source, inputs, true);
    FailureOr<SmallVector<NamedValue>> to =
        findValues(source, outputNames, false);
    if (failed(from) || failed(to))
      return failure();

    Subgraph subgraph{.inputs = *from, .outputs = *to};
    complete(source, subgraph);
    if (failed(buildSubgraph(source, subgraph, program)))
      return failure();
    for (func::FuncOp function : functions)
      function.erase();
    program->removeAttr(defaultFunctionAttrName);
    return raiseIfInputless(program);
  }

  void runOnOperation() override {
    if (failed(extract(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace mil
