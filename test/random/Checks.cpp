//===- Checks.cpp - What the checks share ---------------------------------===//

#include "test/random/Checks.h"

#include "dialect/Format.h"
#include "dialect/Types.h"
#include "lib/text/Text.h"
#include "test/random/Ledger.h"
#include "test/random/Sizes.h"

using namespace mlir;

namespace mil::random {

/// Rewrites round fp16 constants anew.
double toleranceFor(const Program &program) {
  auto isHalf = [](Type type) { return toDType(type) == DType::Fp16; };
  WalkResult halves = program.function().walk([&](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), isHalf) ? WalkResult::interrupt()
                                                       : WalkResult::advance();
  });
  return halves.wasInterrupted() ? fp16Tolerance : 1e-4;
}

OwningOpRef<ModuleOp> repairedCopy(ModuleOp program,
                                   const BrokenRules &toKeep) {
  Specification model;
  model.setProgram(program.clone());
  repairFaults(model, toKeep);
  return model.program().clone();
}

std::string checkRules(ModuleOp source, const BrokenRules &broken,
                       ModuleOp result) {
  // A save repairs `select` and `gather`. It would write defaults too, but
  // those are asked of the pass.
  CoreMLFaults faults = findCoreMLFaults(result);
  OwningOpRef<ModuleOp> repaired;
  if (BrokenRules found = rulesOf(faults);
      found.erase("select") + found.erase("opset") != 0) {
    repaired = repairedCopy(result, found);
    result = *repaired;
    faults = findCoreMLFaults(result);
  }
  for (const CoreMLFault &fault : faults)
    if (!broken.contains(fault.rule))
      return "Core ML would refuse the result:\n  " + fault.message;
  if (ledger().onResult)
    ledger().onResult(source, result);
  return {};
}

std::string atOtherSizes(
    const Program &program, bool mayBeRefused,
    function_ref<std::string(const Program &, const Outcome &)> check) {
  for (const std::vector<Tensor> &inputs : resizedInputs(program)) {
    Program resized = {program.module.get().clone(), inputs};
    Outcome expected = expectationOf(resized);
    expected.mayBeRefused = mayBeRefused;
    std::string fault = check(resized, expected);
    if (!fault.empty() && meetsEmptyTensor(resized)) {
      expected.mayBeRefused = true;
      fault = check(resized, expected);
    }
    if (!fault.empty() &&
        !(isRefusalOfAttention(fault) && partsEqualExtents(program, inputs)))
      return fmt::format(
          "on inputs of {}, {}",
          fmt::join(llvm::map_to_vector(inputs, std::mem_fn(&Tensor::typeName)),
                    " "),
          fault);
  }
  return {};
}

std::string textOf(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  return succeeded(exportMIL(module, stream)) ? text : "";
}

} // namespace mil::random
