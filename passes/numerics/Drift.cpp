//===- Drift.cpp - Where fp16 parts from fp32 -----------------------------===//

#include "passes/numerics/Drift.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"
#include "passes/analysis/NearestWeight.h"
#include "passes/numerics/Blame.h"
#include "passes/numerics/Runner.h"

#include <cstring>
#include <deque>

using namespace mlir;
using mil::reference::Rounding;

namespace mil {

/// The baseline runs a whole loop or branch ahead, and keeps this much of it.
constexpr int64_t nestedBytes = int64_t{1} << 30;

static bool holdsNumbers(const Tensor &tensor) {
  return tensor && tensor.dtype() != DType::String;
}

class DriftAnalysis::Impl {
public:
  Impl(func::FuncOp function, DriftOptions options)
      : function(function), options(std::move(options)),
        blame(this->options.tolerance),
        baseline(function, Rounding::None,
                 [this](const auto &step) { remember(step); }),
        half(function, Rounding::All,
             [this](const auto &step) { compare(step); }) {}

  FailureOr<std::vector<Tensor>> addSample(ArrayRef<Tensor> arguments);
  FailureOr<std::vector<Tensor>> addCall(ArrayRef<Tensor> arguments);
  Drift result() const;

private:
  /// One op of the baseline.
  struct Record {
    Operation *op;
    std::vector<Tensor> operands;
    std::vector<Tensor> results;
  };

  void remember(const reference::Step &step);
  std::optional<Record> recall(Operation *op);
  void compare(const reference::Step &step);
  double ownError(const Record &record, const reference::Step &step,
                  unsigned index, const Deviation &deviation) const;
  LogicalResult compareOutputs();
  void carryStates(ArrayRef<Tensor> arguments);

  func::FuncOp function;
  DriftOptions options;
  Blame blame;
  reference::Interpreter baseline, half;
  unsigned samples = 0;
  /// Of the present sample.
  unsigned calls = 0;
  /// As the last call left them.
  std::vector<Tensor> exactStates, halfStates;
  std::deque<Record> records;
  int64_t recordedBytes = 0;
  DenseMap<Value, OpDrift> ops;
  std::vector<OutputDrift> outputs;
};

void DriftAnalysis::Impl::remember(const reference::Step &step) {
  for (auto [value, tensor] : llvm::zip(step.op->getResults(), step.results))
    if (tensor && isFloat(tensor.dtype()))
      ops.try_emplace(value, OpDrift{value})
          .first->second.range.merge(rangeOf(tensor));
  for (const Tensor &tensor :
       llvm::concat<const Tensor>(step.operands, step.results))
    recordedBytes += tensor.byteSize() + static_cast<int64_t>(sizeof(Tensor));
  if (step.op->getParentOp() == function || recordedBytes <= nestedBytes)
    records.push_back({step.op, step.operands, step.results});
}

/// Gives nothing once the runs have taken different paths.
std::optional<DriftAnalysis::Impl::Record>
DriftAnalysis::Impl::recall(Operation *op) {
  if (op->getParentOp() == function)
    return std::move(records.back());
  if (records.front().op != op)
    return std::nullopt;
  Record record = std::move(records.front());
  records.pop_front();
  return record;
}

double DriftAnalysis::Impl::ownError(const Record &record,
                                     const reference::Step &step,
                                     unsigned index,
                                     const Deviation &deviation) const {
  // Most ops add only the rounding of their result. One that magnifies the
  // error of its operands, as a difference of near equals does, is run again on
  // the baseline's operands, cut to fp16's precision.
  Operation *op = record.op;
  if (deviation.inherited <= 2 * blame.operandError(op) ||
      op->getNumRegions() > 0 ||
      llvm::any_of(record.operands, std::logical_not<>()))
    return deviation.rounding;
  std::vector<Tensor> operands = record.operands;
  for (auto [value, operand, got] :
       llvm::zip(op->getOperands(), operands, step.operands))
    if (toDType(value.getType()) == DType::Fp16)
      operand = isConstant(value) ? got : roundWithoutOverflow(operand);
  FailureOr<std::vector<Tensor>> results =
      evaluateOp(op, operands, Precision::Fp32);
  const Tensor &exact = record.results[index];
  if (failed(results) || (*results)[index].shape() != exact.shape())
    return deviation.rounding;
  const Tensor &result = (*results)[index];
  return std::hypot(deviation.rounding, Deviation(exact, result, result).total);
}

void DriftAnalysis::Impl::compare(const reference::Step &step) {
  std::optional<Record> record = recall(step.op);
  for (auto [index, value, result] :
       llvm::enumerate(step.op->getResults(), step.results)) {
    if (!holdsNumbers(result))
      continue;
    const Tensor &unrounded = step.unrounded[index];
    bool isPaired = record && record->results[index].shape() == result.shape();
    Deviation deviation(isPaired ? record->results[index] : unrounded,
                        unrounded, result);
    if (isFloat(result.dtype())) {
      double own = isPaired ? ownError(*record, step, index, deviation)
                            : deviation.rounding;
      OpDrift &drift = ops.try_emplace(value, OpDrift{value}).first->second;
      drift.ownError = std::max(drift.ownError, own);
      drift.inheritedError =
          std::max(drift.inheritedError, deviation.inherited);
      drift.error = std::max(drift.error, deviation.total);
      drift.roundingError = std::max(drift.roundingError, deviation.rounding);
      drift.norm = std::max(drift.norm, deviation.baselineNorm);
    }
    blame.observe(step, index, deviation);
  }
  blame.pass(step.op);
}

static std::string describeWriter(Value state) {
  Operation *writer = nullptr;
  state.getParentBlock()->walk([&](WriteStateOp write) {
    if (write.getInput() == state)
      writer = write.getData().getDefiningOp();
  });
  return writer ? describeWithWeight(writer) : "";
}

LogicalResult DriftAnalysis::Impl::compareOutputs() {
  FailureOr<std::vector<Tensor>> exacts = baseline.inspect(),
                                 gots = half.inspect();
  if (failed(exacts) || failed(gots))
    return failure();
  auto ends = resultsOf(function);
  exactStates = ArrayRef(*exacts).drop_front(function.getNumResults()).vec();
  halfStates.clear();
  for (const Tensor &state :
       ArrayRef(*gots).drop_front(function.getNumResults()))
    halfStates.push_back(state.clone());
  // One that was never written is still the caller's, which may change it.
  for (Tensor &state : exactStates)
    state = state.clone();

  outputs.resize(ends.size());
  for (auto [output, end, exact, got] :
       llvm::zip(outputs, ends, *exacts, *gots)) {
    double error = errorOfResult(exact, got);
    NumberRange range = rangeOf(got);
    bool isBroken = blame.settle(end.first, error);
    output.name = end.second;
    output.isState = isa<StateType>(end.first.getType());
    if (error > options.tolerance && output.firstBadCall == 0) {
      output.firstBadCall = calls;
      output.writer = output.isState ? describeWriter(end.first) : "";
    }
    output.range.merge(range);
    output.error = std::max(output.error, error);
    output.isFinite &= !range.hasNaN && !range.hasPositiveInfinity &&
                       !(range.hasNegativeInfinity && isBroken);
  }
  return success();
}

/// Elements that someone else has written since the last call, as another part
/// of a split model does, have no better value than the one given.
void DriftAnalysis::Impl::carryStates(ArrayRef<Tensor> arguments) {
  std::vector<Tensor> given;
  for (auto [type, argument] :
       llvm::zip(function.getArgumentTypes(), arguments))
    if (isa<StateType>(type))
      given.push_back(argument);
  for (auto [exact, left, now] : llvm::zip(exactStates, halfStates, given)) {
    if (!isFloat(now.dtype()) || now.shape() != left.shape())
      exact = now;
    else if (std::memcmp(now.bytes(), left.bytes(), now.byteSize()) != 0)
      for (int64_t i : llvm::seq(now.size()))
        if (now.getFloat(i) != left.getFloat(i))
          exact.setFloat(i, now.getFloat(i));
  }
  baseline.holdStates(exactStates);
}

FailureOr<std::vector<Tensor>>
DriftAnalysis::Impl::addSample(ArrayRef<Tensor> arguments) {
  blame.startSample(samples++);
  calls = 0;
  return addCall(arguments);
}

FailureOr<std::vector<Tensor>>
DriftAnalysis::Impl::addCall(ArrayRef<Tensor> arguments) {
  if (failed(baseline.start(arguments)) || failed(half.start(arguments)))
    return failure();
  if (calls++ > 0)
    carryStates(arguments);
  int64_t done = 0, total = std::ssize(function.front().getOperations()) - 1;
  for (Operation &op : function.front().without_terminator()) {
    records.clear();
    recordedBytes = 0;
    if (failed(baseline.execute(&op)) || failed(half.execute(&op)))
      return failure();
    if (options.progress)
      options.progress(++done, total);
  }
  records.clear();
  if (failed(compareOutputs()))
    return failure();
  return half.finish();
}

Drift DriftAnalysis::Impl::result() const {
  Drift drift{.tolerance = options.tolerance, .outputs = outputs};
  function->walk([&](Operation *op) {
    for (Value value : op->getResults()) {
      auto found = ops.find(value);
      if (found == ops.end())
        continue;
      drift.ops.push_back(found->second);
      if (const Failure *failure = blame.failureOf(value)) {
        drift.failures.push_back(*failure);
        if (failure->kind != FailureKind::Underflow)
          drift.ops.back().ownError = INFINITY;
      }
    }
  });
  return drift;
}

DriftAnalysis::DriftAnalysis(func::FuncOp function, DriftOptions options)
    : impl(std::make_unique<Impl>(function, std::move(options))) {}

DriftAnalysis::~DriftAnalysis() = default;

FailureOr<std::vector<Tensor>>
DriftAnalysis::addSample(ArrayRef<Tensor> arguments) {
  return impl->addSample(arguments);
}

FailureOr<std::vector<Tensor>>
DriftAnalysis::addCall(ArrayRef<Tensor> arguments) {
  return impl->addCall(arguments);
}

Drift DriftAnalysis::result() const { return impl->result(); }

FailureOr<Drift> measureDrift(func::FuncOp function,
                              ArrayRef<Arguments> samples,
                              const DriftOptions &options) {
  DriftAnalysis analysis(function, options);
  for (Arguments arguments : samples) {
    for (auto [type, argument] :
         llvm::zip(function.getArgumentTypes(), arguments))
      if (isa<StateType>(type))
        argument = argument.clone();
    if (failed(analysis.addSample(arguments)))
      return failure();
  }
  return analysis.result();
}

bool Drift::passed() const {
  return llvm::all_of(outputs, [&](const OutputDrift &output) {
    return output.isFinite && output.error <= tolerance;
  });
}

std::vector<const OpDrift *> Drift::ranked() const {
  auto pointers = llvm::make_pointer_range(ops);
  std::vector<const OpDrift *> order(pointers.begin(), pointers.end());
  llvm::sort(order, [](const OpDrift *a, const OpDrift *b) {
    return a->ownError != b->ownError ? a->ownError > b->ownError : a < b;
  });
  return order;
}

StringRef nameOf(FailureKind kind) {
  return kind == FailureKind::Overflow    ? "overflow"
         : kind == FailureKind::Underflow ? "underflow"
                                          : "nan";
}

std::string Failure::explain() const {
  std::string elements = fmt::format("{} of {} elements", count, size);
  StringRef also = alsoInFp32 ? ", in fp32 too" : "";
  if (kind == FailureKind::NaN)
    return fmt::format("makes NaN in {}{}", elements, also);
  if (kind == FailureKind::Underflow)
    return fmt::format(
        "underflows to zero in {}, which are as small as {:.3g}{}", elements,
        range.smallest, victim ? ", and that breaks " + describe(victim) : "");
  if (range.magnitude() > largestFp16 && !alsoInFp32)
    return fmt::format(
        "overflows in {}, which reach {:.3g} where fp16 ends at {}", elements,
        range.magnitude(), largestFp16);
  return fmt::format("overflows to infinity in {}{}", elements, also);
}

} // namespace mil
