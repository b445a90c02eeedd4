//===- Split.cpp - Splits a model into parts that chain -------------------===//

#include "passes/transforms/partition/Split.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/model/OpenModels.h"
#include "lib/package/rules/Rules.h"
#include "mlir/IR/Verifier.h"
#include "passes/numerics/Probe.h"
#include "passes/transforms/partition/Shares.h"
#include "passes/transforms/partition/Subgraph.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mil {
namespace {

/// The names under which a function's values pass between parts.
class CrossingNames {
public:
  explicit CrossingNames(func::FuncOp function) {
    for (BlockArgument input : function.getArguments())
      add(input, inputName(function, input.getArgNumber()));
    for (OpOperand &output : function.front().getTerminator()->getOpOperands())
      add(output.get(), outputName(function, output.getOperandNumber()));
  }

  bool has(Value value) const { return names.contains(value); }

  NamedValue of(Value value) {
    if (!has(value)) {
      std::string stem = nameOf(value).empty()
                             ? kindOf(value.getDefiningOp()).str()
                             : nameOf(value).str();
      std::string name = stem;
      for (int number = 1; taken.contains(name); ++number)
        name = fmt::format("{}_{}", stem, number);
      add(value, name);
    }
    return {value, names[value]};
  }

private:
  void add(Value value, const std::string &name) {
    names.try_emplace(value, name);
    taken.insert(name);
  }

  DenseMap<Value, std::string> names;
  llvm::StringSet<> taken;
};

/// A subgraph for each part; one with no ops and no outputs is not needed.
std::vector<Subgraph> divide(FunctionCuts cuts) {
  func::FuncOp function = cuts.function;
  std::vector<Subgraph> parts(cuts.bounds.size() - 1);
  DenseMap<Operation *, size_t> partOf;
  for (size_t index : llvm::seq(parts.size()))
    for (Operation *op : cuts.opsOf(index))
      partOf[op] = index;
  size_t firstPart = cuts.ops.empty() ? 0 : partOf[cuts.ops.front()];

  std::vector<SetVector<Value>> taken(parts.size());
  for (auto [index, part] : llvm::enumerate(parts)) {
    DenseSet<Operation *> repeated;
    for (Operation *op : cuts.opsOf(index)) {
      for (Value value : valuesUsedBy(op)) {
        if (auto read = value.getDefiningOp<ReadStateOp>();
            read && !partOf.contains(read)) {
          if (repeated.insert(read).second)
            part.ops.push_back(read);
          taken[index].insert(read.getInput());
        } else if (!isConstant(value) &&
                   partOf.lookup_or(value.getDefiningOp(), SIZE_MAX) != index) {
          taken[index].insert(value);
        }
      }
      part.ops.push_back(op);
    }
  }
  // What no op takes or gives is still part of the interface.
  for (BlockArgument input : function.getArguments())
    if (input.use_empty())
      taken[firstPart].insert(input);
  for (OpOperand &output : function.front().getTerminator()->getOpOperands()) {
    size_t index = partOf.lookup_or(output.get().getDefiningOp(), firstPart);
    parts[index].outputs.push_back(
        {output.get(), outputName(function, output.getOperandNumber())});
    if (isa<BlockArgument>(output.get()))
      taken[index].insert(output.get());
  }

  CrossingNames names(function);
  for (auto [part, values] : llvm::zip(parts, taken)) {
    for (Value value : values) {
      if (!names.has(value))
        parts[partOf[value.getDefiningOp()]].links.push_back(names.of(value));
      part.inputs.push_back(names.of(value));
    }
  }
  // Core ML needs an output even of a part that only writes a state.
  for (Subgraph &part : parts)
    for (Operation *op : llvm::reverse(part.ops))
      if (part.outputs.empty() && part.links.empty() && op->getNumResults() &&
          !isa<ReadStateOp>(op) && canCrossModels(op->getResult(0)))
        part.links.push_back(names.of(op->getResult(0)));
  return parts;
}

using Programs = std::vector<OwningOpRef<ModuleOp>>;

/// Declines a split whose parts break a rule of Core ML that the whole keeps.
LogicalResult checkParts(ModuleOp whole, const Programs &parts) {
  const Specification *model = modelHolding(whole);
  BrokenRules broken = rulesOf(model ? findCoreMLFaults(*model, whole.getLoc())
                                     : findCoreMLFaults(whole));
  for (auto [index, part] : llvm::enumerate(parts)) {
    CoreMLFaults faults = findCoreMLFaults(*part);
    std::erase_if(faults, [&](const CoreMLFault &fault) {
      return broken.contains(fault.rule);
    });
    reportFaults(faults, [&](const CoreMLFault &fault,
                             const std::string &text) {
      emitError(fault.loc,
                fmt::format("cannot split: in part {}, {}", index + 1, text));
    });
    if (!faults.empty())
      return failure();
  }
  return success();
}

void warnOfWholeStates(const Programs &parts, const Obstacles &obstacles) {
  llvm::StringMap<std::set<ModuleOp>> users;
  for (const OwningOpRef<ModuleOp> &part : parts)
    for (auto function : part.get().getOps<func::FuncOp>())
      for (unsigned index : llvm::seq(function.getNumArguments()))
        users[inputName(function, index)].insert(*part);
  for (const auto &[name, obstacle] : obstacles)
    if (users[name].size() > 1)
      emitWarning(sourceLoc(parts.front().get().getLoc()),
                  fmt::format("{} parts declare all of state '{}', since {}",
                              users[name].size(), name, obstacle));
}

} // namespace

FailureOr<Programs> splitProgram(ModuleOp program,
                                 const SplitOptions &options) {
  if (!defaultFunction(program))
    return LogicalResult(emitError(sourceLoc(program.getLoc()),
                                   "the model has no function to split"));
  OwningOpRef<ModuleOp> shared =
      options.sharesCaches ? program.clone() : nullptr;
  Obstacles obstacles;
  FailureOr<std::vector<FunctionCuts>> all =
      shared ? cutAndShareCaches(*shared, options, obstacles)
             : chooseCuts(program, options);
  if (failed(all))
    return failure();
  Programs programs;
  for (const FunctionCuts &cuts : *all) {
    for (auto [index, part] : llvm::enumerate(divide(cuts))) {
      if (index == programs.size())
        programs.push_back(emptyProgramLike(cuts.function));
      if ((!part.ops.empty() || !part.outputs.empty()) &&
          failed(buildSubgraph(cuts.function, part, *programs[index])))
        return failure();
    }
  }
  for (OwningOpRef<ModuleOp> &part : programs) {
    if (!part->lookupSymbol(defaultFunction(program).getName()))
      (*part)->removeAttr(defaultFunctionAttrName);
    if (failed(verify(*part)) || failed(raiseIfInputless(*part)))
      return failure();
  }
  if (failed(checkParts(program, programs)))
    return failure();
  warnOfWholeStates(programs, obstacles);
  return programs;
}

} // namespace mil
