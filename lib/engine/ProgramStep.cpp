//===- ProgramStep.cpp - A compiled function, with named ports ------------===//

#include "dialect/Classes.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/engine/InnerValues.h"
#include "lib/engine/Step.h"
#include "lib/model/Containers.h"
#include "lib/model/RandomWeights.h"
#include "lib/reference/Evaluator.h"
#include "lib/samples/MakePort.h"
#include "lib/support/Status.h"
#include "passes/numerics/Probe.h"

using namespace mlir;

namespace mil {
namespace {

/// The classes of the `classify` that made a dictionary, if one did.
FailureOr<Tensor> keysOf(Value dictionary) {
  auto classify = dictionary.getDefiningOp<ClassifyOp>();
  if (!classify || !isa<DictType>(dictionary.getType()))
    return Tensor();
  return classesOf(classify);
}

class ProgramStep : public Step {
public:
  explicit ProgramStep(std::shared_ptr<LoadedModel> owner)
      : owner(std::move(owner)) {}

  LogicalResult compile(Model &model, func::FuncOp function,
                        const EngineOptions &options) {
    Interface interface = model.interfaceOf(function);
    if (!options.dump.empty()) {
      function = copy.emplace(function).function();
      unsigned outputCount = function.getNumResults();
      dumped = exposeValues(function, NamePatterns(options.dump));
      for (unsigned index : llvm::seq(outputCount, function.getNumResults()))
        inner.insert(outputName(function, index));
    }
    if (failed(addPorts(function, interface)))
      return failure();

    FailureOr<std::unique_ptr<Executable>> compiled = failure();
    if (options.compiler) {
      compiled = options.compiler(function, options.jit.precision);
    } else if (options.backend == Backend::Reference) {
      compiled = compileReference(function, options.jit.precision);
    } else if (auto native = compileJit(function, options.jit);
               succeeded(native)) {
      jit = native->get();
      compiled = std::unique_ptr<Executable>(std::move(*native));
    }
    if (succeeded(compiled))
      executable = std::move(*compiled);
    return success(executable != nullptr);
  }

  absl::StatusOr<std::vector<Tensor>> run(ArrayRef<Tensor> values) override {
    FailureOr<std::vector<Tensor>> outputs;
    MIL_RETURN_IF_ERROR(owner->use([&](Model &) {
      outputs = executable->run(values);
      return success(succeeded(outputs));
    }));
    for (const Tensor &keys : dictionaryKeys)
      outputs->push_back(keys.clone());
    return std::move(*outputs);
  }

  absl::StatusOr<std::vector<KernelEvent>>
  profile(ArrayRef<Tensor> values) override {
    if (!jit)
      return invalid("only the JIT has kernels to time; expected --engine=jit");
    FailureOr<std::vector<KernelEvent>> events;
    MIL_RETURN_IF_ERROR(owner->use([&](Model &) {
      events = jit->profile(values);
      return success(succeeded(events));
    }));
    return std::move(*events);
  }

private:
  LogicalResult addPorts(func::FuncOp function, const Interface &interface) {
    auto add = [&](std::vector<Port> &ports, const std::string &name,
                   Value value, ArrayRef<Feature> described) -> LogicalResult {
      FailureOr<Port> port = makePort(name, value.getType(), described);
      if (failed(port))
        return emitError(value.getLoc()) << fmt::format(
                   "cannot run a function whose input or output '{}' is {}; "
                   "expected a tensor",
                   name, spell(value.getType()));
      ports.push_back(*port);
      return success();
    };
    for (BlockArgument value : function.getArguments())
      if (failed(add(arguments, inputName(function, value.getArgNumber()),
                     value, interface.inputs)))
        return failure();
    OperandRange returned = function.front().getTerminator()->getOperands();
    for (auto [i, value] : llvm::enumerate(returned))
      if (failed(
              add(results, outputName(function, i), value, interface.outputs)))
        return failure();
    for (auto [i, value] : llvm::enumerate(returned)) {
      FailureOr<Tensor> keys = keysOf(value);
      if (failed(keys))
        return failure();
      if (!*keys)
        continue;
      results.push_back({{.name = results[i].name() + ".keys"},
                         keys->dtype(),
                         keys->shape()});
      dictionaryKeys.push_back(*keys);
    }
    return success();
  }

  std::shared_ptr<LoadedModel> owner;
  /// The function with more results, if any were asked for.
  std::optional<Probe> copy;
  std::unique_ptr<Executable> executable;
  JitExecutable *jit = nullptr;
  std::vector<Tensor> dictionaryKeys;
};

} // namespace

func::FuncOp selectFunction(ModuleOp program, StringRef name) {
  if (isLowered(program)) {
    emitError(program.getLoc(),
              "cannot run a program that has been lowered; expected MIL ops");
    return nullptr;
  }
  func::FuncOp function = name.empty()
                              ? defaultFunction(program)
                              : program.lookupSymbol<func::FuncOp>(name);
  if (function && !function.isExternal())
    return function;
  SmallVector<StringRef> names;
  for (auto other : program.getOps<func::FuncOp>())
    if (!other.isExternal())
      names.push_back(other.getName());
  emitError(program.getLoc())
      << (names.empty()
              ? "the program has no function to run"
              : fmt::format("there is no function '{}'; expected one of {}",
                            name, fmt::join(names, ", ")));
  return nullptr;
}

std::unique_ptr<Step> makeProgramStep(std::shared_ptr<LoadedModel> owner,
                                      Model &model, ModuleOp program,
                                      const EngineOptions &options) {
  if (options.randomWeights &&
      failed(fillRandomWeights(program, *options.randomWeights)))
    return nullptr;
  func::FuncOp function = selectFunction(program, options.function);
  auto step = std::make_unique<ProgramStep>(std::move(owner));
  if (!function || failed(step->compile(model, function, options)))
    return nullptr;
  return step;
}

} // namespace mil
