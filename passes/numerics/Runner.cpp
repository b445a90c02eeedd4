//===- Runner.cpp - Runs a function for a pass ----------------------------===//

#include "passes/numerics/Runner.h"

#include "dialect/Program.h"
#include "lib/reference/Evaluator.h"
#include "lib/reference/Interpreter.h"
#include "passes/numerics/Compile.h"
#include "passes/numerics/Host.h"

using namespace mlir;

namespace mil {

FailureOr<std::unique_ptr<Executable>> compileOnHost(func::FuncOp function,
                                                     Precision precision) {
  if (const Compiler &compiler = Host::of(function.getContext()).compiler) {
    ScopedDiagnosticHandler silence(function.getContext(), [](Diagnostic &) {});
    if (auto compiled = compiler(function, precision); succeeded(compiled))
      return compiled;
  }
  return compileReference(function, precision);
}

FailureOr<Runner> makeRunner(func::FuncOp function, Precision precision,
                             const Compiler &compiler) {
  FailureOr<std::unique_ptr<Executable>> compiled =
      compiler ? compiler(function, precision)
               : compileReference(function, precision);
  if (failed(compiled))
    return failure();
  return Runner([types = function.getArgumentTypes(),
                 executable = std::shared_ptr(*std::move(compiled))](
                    Arguments arguments) {
    std::vector<Tensor> states;
    for (auto [type, argument] : llvm::zip(types, arguments))
      if (isa<StateType>(type))
        argument = states.emplace_back(argument.clone());
    FailureOr<std::vector<Tensor>> results = executable->run(arguments);
    if (succeeded(results))
      llvm::append_range(*results, states);
    return results;
  });
}

FailureOr<Runner> makeRunner(func::FuncOp function, Precision precision) {
  return makeRunner(function, precision, compileOnHost);
}

Runner makeUnroundedRunner(func::FuncOp function) {
  return [=](const Arguments &arguments) -> FailureOr<std::vector<Tensor>> {
    reference::Interpreter interpreter(function, reference::Rounding::None);
    if (failed(interpreter.runBody(arguments)))
      return failure();
    return interpreter.inspect();
  };
}

SmallVector<std::pair<Value, std::string>> resultsOf(func::FuncOp function) {
  SmallVector<std::pair<Value, std::string>> results;
  for (auto [index, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands()))
    results.emplace_back(value, outputName(function, index));
  for (BlockArgument argument : function.getArguments())
    if (isa<StateType>(argument.getType()))
      results.emplace_back(argument,
                           inputName(function, argument.getArgNumber()));
  return results;
}

} // namespace mil
