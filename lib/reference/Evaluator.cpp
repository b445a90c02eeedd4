//===- Evaluator.cpp - The evaluator's entry points -----------------------===//

#include "lib/reference/Evaluator.h"

#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/reference/Call.h"
#include "lib/reference/Interpreter.h"
#include "lib/weights/WeightStore.h"

using namespace mlir;

namespace mil {
namespace {

class ReferenceExecutable : public Executable {
public:
  explicit ReferenceExecutable(reference::Interpreter interpreter)
      : interpreter(std::move(interpreter)) {}

  FailureOr<std::vector<Tensor>> run(ArrayRef<Tensor> arguments) override {
    if (failed(interpreter.runBody(arguments)))
      return failure();
    return interpreter.finish();
  }

private:
  reference::Interpreter interpreter;
};

} // namespace

FailureOr<std::unique_ptr<Executable>> compileReference(func::FuncOp function,
                                                        Precision precision,
                                                        Observer observer) {

  reference::Interpreter::Listener listener;
  if (observer) {
    listener = [observer = std::move(observer)](const reference::Step &step) {
      if (llvm::any_of(step.results,
                       [](const Tensor &result) { return bool(result); }))
        observer(step.op, step.operands, step.results);
    };
  }
  auto rounding = precision == Precision::Fp16 ? reference::Rounding::All
                                               : reference::Rounding::Stored;
  return std::unique_ptr<Executable>(std::make_unique<ReferenceExecutable>(
      reference::Interpreter(function, rounding, std::move(listener))));
}

FailureOr<std::vector<Tensor>>
evaluateOp(Operation *op, ArrayRef<Tensor> operands, Precision precision) {
  FailureOr<std::vector<Tensor>> results = reference::define(op, operands);
  if (succeeded(results) && precision == Precision::Fp16)
    for (auto [type, result] : llvm::zip(op->getResultTypes(), *results))
      result = result.cast(toDType(type).value_or(result.dtype()));
  return results;
}

FailureOr<Tensor> evaluateConstant(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto constant = dyn_cast_if_present<ConstOp>(op))
    return readTensor(constant);
  if (!op || !op->hasTrait<Constexpr>())
    return emitError(value.getLoc(),
                     fmt::format("{} is not a constant", describe(value)));

  std::vector<Tensor> operands;
  for (Value operand : op->getOperands()) {
    FailureOr<Tensor> tensor = evaluateConstant(operand);
    if (failed(tensor))
      return failure();
    operands.push_back(*tensor);
  }
  FailureOr<std::vector<Tensor>> results = reference::define(op, operands);
  if (failed(results))
    return failure();
  for (const Tensor &operand : operands)
    weightsOf(op->getContext()).release(operand);
  return (*results)[cast<OpResult>(value).getResultNumber()];
}

} // namespace mil
