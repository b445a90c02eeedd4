//===- Stages.cpp - Runs a few ops at a time ------------------------------===//

#include "passes/transforms/compression/Stages.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/support/Status.h"
#include "mlir/IR/IRMapping.h"
#include "passes/numerics/Compile.h"
#include "passes/numerics/Probe.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/partition/Subgraph.h"

using namespace mlir;

namespace mil {

static bool isState(Value value) { return isa<StateType>(value.getType()); }

static bool holdsNumbers(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         elementTypeOf(value).isIntOrFloat();
}

static Value floatsBehind(Value value) {
  while (!holdsNumbers(value) || !isa<FloatType>(elementTypeOf(value))) {
    Operation *op = value.getDefiningOp();
    if (!op)
      return nullptr;
    auto operand = llvm::find_if_not(op->getOperands(), isConstant);
    if (operand == op->operand_end())
      return nullptr;
    value = *operand;
  }
  return value;
}

StagedFunction::StagedFunction(func::FuncOp function,
                               ArrayRef<Operation *> pinned)
    : function(function) {
  auto isKnown = [&](Value value) { return isFixed(value); };
  for (Operation &op : function.front().without_terminator()) {
    positions[&op] = ops.size();
    bool isSame = op.getNumRegions() == 0 && op.getNumResults() > 0 &&
                  (isConstant(op.getResult(0)) ||
                   (llvm::all_of(op.getOperands(), isKnown) &&
                    llvm::all_of(op.getResults(), holdsNumbers) &&
                    !kindOf(&op).starts_with("random")));
    if (isSame)
      fixed.insert_range(op.getResults());
    ops.push_back(isSame ? nullptr : &op);
  }
  for (Value output : function.front().getTerminator()->getOperands()) {
    Value floats = floatsBehind(output);
    floatResults.push_back(floats && !isFixed(floats) ? floats : nullptr);
  }
  findLastUses(pinned);
  findMirrors();

  isBarred.resize(size() + 1);
  for (auto [value, last] : lastUses) {
    Operation *op = value.getDefiningOp();
    if (!holdsNumbers(value) && (op || !isState(value)))
      for (size_t i = op ? positionOf(op) + 1 : 1; i <= last; ++i)
        isBarred[i] = true;
  }
}

void StagedFunction::findLastUses(ArrayRef<Operation *> pinned) {
  for (Value result : floatResults)
    if (result)
      lastUses[result] = size();
  DenseSet<Operation *> isPinned(llvm::from_range, pinned);
  auto isUsed = [&](Value value) { return lastUses.contains(value); };
  for (size_t position = size(); position-- > 0;) {
    Operation *&op = ops[position];
    if (op && !isPinned.contains(op) && statesWrittenBy(op).empty() &&
        llvm::none_of(op->getResults(), isUsed))
      op = nullptr;
    if (op)
      for (Value value : valuesUsedBy(op))
        if (!isFixed(value))
          lastUses.try_emplace(value, position);
  }
}

void StagedFunction::findMirrors() {
  DenseMap<Value, size_t> nextWrites;
  for (size_t position = size(); position-- > 0;) {
    Operation *op = ops[position];
    if (!op)
      continue;
    if (isa<ReadStateOp, WriteStateOp>(op)) {
      Value state = op->getOperand(0);
      Value value = isa<ReadStateOp>(op) ? op->getResult(0) : op->getOperand(1);
      if (lastUses.contains(value) && isa<BlockArgument>(state) &&
          value.getType() == tensorTypeOf(state) &&
          lastUses[value] < nextWrites.lookup_or(state, size()))
        mirrors[value] = {state, position};
    }
    for (Value state : statesWrittenBy(op))
      nextWrites[state] = position;
  }
}

Value StagedFunction::stateHolding(Value value, size_t position) const {
  auto [state, since] = mirrors.lookup(value);
  return since < position ? state : nullptr;
}

size_t StagedFunction::positionOf(Operation *op) const {
  while (!positions.contains(op))
    op = op->getParentOp();
  return positions.at(op);
}

LogicalResult StagedFunction::report(const absl::Status &status) const {
  return emitError(UnknownLoc::get(function->getContext()),
                   fmt::format("{}; samples wait in $TMPDIR between layers",
                               messageOf(status)));
}

FailureOr<PausedRun> StagedFunction::start(const Arguments &arguments) {
  PausedRun run;
  for (auto [value, tensor] : llvm::zip(function.getArguments(), arguments)) {
    if (!lastUses.contains(value))
      continue;
    if (tensor.dtype() == DType::String)
      return LogicalResult(emitError(
          sourceLoc(function.getLoc()),
          fmt::format("input '{}' holds strings; only numbers can calibrate",
                      inputName(function, value.getArgNumber()))));
    absl::StatusOr<SpillFile::Record> record =
        isState(value) ? spill.writeSparse(tensor) : spill.write(tensor);
    if (!record.ok())
      return report(record.status());
    run[value] = *record;
  }
  return run;
}

FailureOr<StagedFunction::Stage>
StagedFunction::compile(size_t begin, size_t end,
                        ArrayRef<const ChosenWeight *> compressed) const {
  Stage stage{.program = emptyProgramLike(function), .end = end};
  SetVector<Operation *> copied;
  for (Operation *op : ArrayRef(ops).slice(begin, end - begin))
    if (op)
      copied.insert(op);
  if (copied.empty())
    return stage;

  SetVector<Value> inputs, reread;
  for (size_t i = 0; i < copied.size(); ++i) {
    for (Value value : valuesUsedBy(copied[i])) {
      Operation *source = value.getDefiningOp();
      if (isFixed(value)) {
        copied.insert(source);
      } else if (Value state = stateHolding(value, begin)) {
        inputs.insert(state);
        reread.insert(value);
      } else if (!source || positionOf(source) < begin) {
        inputs.insert(value);
      }
    }
    for (Value result : copied[i]->getResults())
      if (lastUses.lookup(result) >= end && !stateHolding(result, end))
        stage.outputs.push_back(result);
  }
  stage.inputs = inputs.takeVector();

  Location loc = function->getLoc();
  OpBuilder builder = OpBuilder::atBlockEnd(stage.program->getBody());
  auto copy = func::FuncOp::create(
      builder, loc, func::FuncOp(function).getName(),
      builder.getFunctionType(ValueRange(stage.inputs).getTypes(), {}));
  if (Attribute opset = function->getAttr(opsetAttrName))
    copy->setAttr(opsetAttrName, opset);
  builder.setInsertionPointToEnd(copy.addEntryBlock());
  IRMapping copies;
  copies.map(stage.inputs, copy.getArguments());
  for (Value value : reread)
    copies.map(value,
               Builder(builder, loc)
                   .create<ReadStateOp>(
                       {{"input", copies.lookup(mirrors.at(value).first)}})
                   .getResult());
  SmallVector<Operation *> inOrder(copied.getArrayRef());
  llvm::sort(inOrder, [&](Operation *a, Operation *b) {
    return positionOf(a) < positionOf(b);
  });
  for (Operation *op : inOrder)
    builder.clone(*op, copies);
  func::ReturnOp::create(builder, loc,
                         llvm::map_to_vector(stage.outputs, [&](Value value) {
                           return copies.lookup(value);
                         }));
  for (const ChosenWeight *weight : compressed)
    for (Value constant : weight->constants)
      if (weight->stored && copies.contains(constant))
        replaceWeight(copies.lookup(constant), *weight->stored);
  updateResultTypes(copy);

  FailureOr<std::unique_ptr<Executable>> executable =
      compileOnHost(copy, Precision::Fp32);
  if (failed(executable))
    return failure();
  stage.executable = *std::move(executable);
  return stage;
}

LogicalResult StagedFunction::advance(PausedRun &run, const Stage &stage,
                                      bool keepStates) {
  std::vector<Tensor> arguments, results;
  for (Value input : stage.inputs) {
    absl::StatusOr<Tensor> tensor = isState(input)
                                        ? spill.map(run.at(input), keepStates)
                                        : spill.read(run.at(input));
    if (!tensor.ok())
      return report(tensor.status());
    arguments.push_back(*tensor);
  }
  if (stage.executable) {
    FailureOr<std::vector<Tensor>> computed = stage.executable->run(arguments);
    if (failed(computed))
      return failure();
    results = *std::move(computed);
  }
  for (Value input : stage.inputs)
    if (!isState(input) && lastUses.at(input) < stage.end)
      run.erase(input);
  for (auto [value, tensor] : llvm::zip(stage.outputs, results)) {
    absl::StatusOr<SpillFile::Record> record = spill.write(tensor);
    if (!record.ok())
      return report(record.status());
    run[value] = *record;
  }
  return success();
}

FailureOr<Tensor> StagedFunction::read(const PausedRun &run,
                                       Value value) const {
  absl::StatusOr<Tensor> tensor =
      spill.read(run.at(run.contains(value) ? value : mirrors.at(value).first));
  if (!tensor.ok())
    return report(tensor.status());
  return *tensor;
}

} // namespace mil
