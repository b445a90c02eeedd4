//===- Shrink.cpp - Makes a failing program small -------------------------===//

#include "test/random/Shrink.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "lib/reference/Evaluator.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace mil::random {
namespace {

/// Last first, and without constants.
std::vector<Operation *> opsOf(const Program &program) {
  std::vector<Operation *> ops;
  program.function().walk([&](MILOp op) { ops.push_back(op); });
  std::ranges::reverse(ops);
  return ops;
}

bool isOutput(Value value) {
  return llvm::any_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
}

/// The JIT refuses such a feature, which would pass for the fault being shrunk.
bool hasPackedFeature(const Program &program) {
  auto isPacked = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    auto integer =
        tensor ? dyn_cast<IntegerType>(tensor.getElementType()) : nullptr;
    return integer && integer.getWidth() < 8 && toDType(type) != DType::Bool;
  };
  return llvm::any_of(program.function().getArgumentTypes(), isPacked) ||
         llvm::any_of(program.function().getResultTypes(), isPacked);
}

// Each edit gives whether it applies to the op.

bool makeOnlyOutput(Program &program, Operation *op) {
  if (op->getParentOp() != program.function() || op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return false;
  program.setOutputs(op->getResults());
  return true;
}

bool drop(Program &program, Operation *op) {
  SmallVector<Value> outputs(
      program.function().front().getTerminator()->getOperands());
  llvm::erase_if(outputs,
                 [&](Value output) { return output.getDefiningOp() == op; });
  if (outputs.empty())
    return false;
  program.setOutputs(outputs);
  if (op->use_empty())
    op->erase();
  return true;
}

/// Turns the op's results into inputs that have their values.
bool makeInput(Program &program, Operation *op) {
  std::vector<Tensor> values, arguments;
  for (const Tensor &input : program.inputs)
    arguments.push_back(input.clone());
  auto executable = compileReference(
      program.function(), Precision::Fp32,
      [&](Operation *ran, ArrayRef<Tensor>, ArrayRef<Tensor> results) {
        if (ran == op && llvm::all_of(results, [](const Tensor &result) {
              return bool(result);
            }))
          values = results.vec();
      });
  if (failed((*executable)->run(arguments)) || values.empty() ||
      llvm::any_of(op->getResults(), isOutput))
    return false;
  for (auto [result, value] : llvm::zip(op->getResults(), values))
    result.replaceAllUsesWith(program.addInput(
        result.getType(), value.cast(*toDType(result.getType()))));
  return true;
}

} // namespace

Program shrink(Program program, function_ref<bool(const Program &)> fails) {
  auto sizeOf = [](const Program &candidate) {
    return std::pair(opsOf(candidate).size(),
                     candidate.function().getNumResults());
  };
  for (bool shrank = true; std::exchange(shrank, false);) {
    for (auto edit : {makeOnlyOutput, drop, makeInput}) {
      for (size_t index = 0; index < opsOf(program).size(); ++index) {
        Program candidate = program.clone();
        if (!edit(candidate, opsOf(candidate)[index]))
          continue;
        candidate.removeUnused();
        if (sizeOf(candidate) < sizeOf(program) &&
            !hasPackedFeature(candidate) &&
            succeeded(verify(*candidate.module)) && fails(candidate)) {
          program = std::move(candidate);
          shrank = true;
        }
      }
    }
  }
  return program;
}

} // namespace mil::random
