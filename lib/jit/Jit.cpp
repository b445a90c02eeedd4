//===- Jit.cpp - Compiles a function for the CPU --------------------------===//

#include "lib/jit/Jit.h"

#include "lib/jit/CompileKernels.h"
#include "lib/jit/KernelCache.h"
#include "lib/jit/KernelLinker.h"
#include "lib/jit/LoadWeights.h"
#include "lib/jit/Prepare.h"
#include "lib/runtime/Interpreter.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "passes/lowering/Lowering.h"
#include "llvm/Support/Threading.h"

#include <mutex>

using namespace mlir;

namespace mil {
namespace {

unsigned threadCount(const JitOptions &options) {
  return options.threads
             ? options.threads
             : llvm::heavyweight_hardware_concurrency().compute_thread_count();
}

FailureOr<codegen::CodegenOptions> codegenOptions(Location loc,
                                                  const JitOptions &options) {
  absl::StatusOr<codegen::Target> target = findTarget(options.cpu);
  if (!target.ok())
    return LogicalResult(emitError(UnknownLoc::get(loc.getContext()),
                                   messageOf(target.status())));
  return codegen::CodegenOptions{*target, options.precision == Precision::Fast};
}

func::FuncOp onlyFunction(ModuleOp module) {
  return cast<func::FuncOp>(module.getBody()->front());
}

class Jit : public JitExecutable {
public:
  Jit(Location loc, const JitOptions &options)
      : loc(loc), pool(threadCount(options)) {}

  LogicalResult compile(func::FuncOp function, const JitOptions &jitOptions) {
    FailureOr<codegen::CodegenOptions> options =
        codegenOptions(loc, jitOptions);
    if (failed(options) || failed(report(checkRunsHere(options->target))))
      return failure();
    KernelCache cache(options->target);
    llvm::StringMap<std::string> cached;
    options->isCompiled = [&](StringRef name) {
      std::optional<std::string> object = cache.find(name);
      return object && cached.try_emplace(name, *std::move(object)).second;
    };

    FailureOr<OwningOpRef<ModuleOp>> lowered =
        prepareForCodegen(function, jitOptions.precision);
    if (failed(lowered))
      return failure();
    readLabels(onlyFunction(**lowered));
    FailureOr<codegen::CompiledFunction> formed = codegen::formKernels(
        onlyFunction(**lowered), function.getFunctionType(), *options);
    if (failed(formed))
      return failure();
    FailureOr<std::vector<std::string>> objects = compileKernels(
        formed->kernels, options->target, CodeForm::Object, pool);
    if (failed(objects) || failed(loadWeights(*formed, pool, loc)))
      return failure();

    for (auto [kernel, object] : llvm::zip(formed->kernels, *objects)) {
      names.push_back(kernel.name);
      if (object.empty())
        object = std::move(cached[kernel.name]);
      else
        cache.add(kernel.name, object);
    }
    absl::StatusOr<LinkedKernels> linked = linkKernels(names, *objects);
    if (!linked.ok())
      return report(linked.status());
    code = linked->owner;
    messages = std::move(formed->messages);
    plan = std::move(formed->plan);
    plan.kernels = linked->functions;
    interpreter.emplace(plan, pool, limits().allocationBytes,
                        limits().loopTrips);
    return success();
  }

  FailureOr<std::vector<Tensor>> run(ArrayRef<Tensor> arguments) override {
    return call(arguments, nullptr);
  }

  FailureOr<std::vector<KernelEvent>>
  profile(ArrayRef<Tensor> arguments) override {
    std::vector<LaunchTiming> timings;
    timings.reserve(plan.launches.size());
    if (failed(call(arguments, &timings)))
      return failure();
    std::vector<KernelEvent> events;
    for (const LaunchTiming &timing : timings) {
      // Six digits of the hash tell the kernels of one model apart.
      const std::string &name = names[timing.launch->kernel];
      events.push_back({name.substr(0, name.rfind('_') + 7),
                        timing.launch->values, timing.startMicroseconds,
                        timing.microseconds, static_cast<double>(timing.flops),
                        static_cast<double>(timing.bytes)});
    }
    return events;
  }

private:
  LogicalResult report(const absl::Status &status,
                       std::optional<Location> place = std::nullopt) const {
    return status.ok() ? success()
                       : emitError(place.value_or(loc), messageOf(status));
  }

  void readLabels(func::FuncOp lowered) {
    for (unsigned index = 0; index < lowered.getNumResults(); ++index) {
      auto list =
          lowered.getResultAttrOfType<AggregateAttr>(index, labelsAttrName);
      if (!list)
        continue;
      std::vector<std::string> strings;
      for (auto label :
           list.getElements().getAsRange<DenseStringElementsAttr>())
        for (StringRef text : label.getRawStringData())
          strings.push_back(text.str());
      labels.emplace_back(index, std::move(strings));
    }
  }

  LogicalResult reportFailure(const RunFailure &failure) const {
    if (failure.kind == RunFailure::Assertion)
      return emitError(messages[failure.detail].first,
                       messages[failure.detail].second);
    if (failure.kind == RunFailure::TooManyTrips)
      return emitError(messages[failure.detail].first,
                       fmt::format("{}: {}", messages[failure.detail].second,
                                   messageOf(checkLoopTrips(INT64_MAX))));
    if (absl::Status limit = checkAllocation(
            failure.kind == RunFailure::TooLargeTogether ? "the call"
                                                         : "a value",
            failure.detail < 0 ? INT64_MAX : failure.detail);
        !limit.ok())
      return report(limit);
    return report(
        invalid("there is no memory for a value of {} bytes", failure.detail));
  }

  FailureOr<std::vector<Tensor>> call(ArrayRef<Tensor> arguments,
                                      std::vector<LaunchTiming> *timings) {
    // The threads and the arena serve one call at a time.
    std::lock_guard lock(mutex);
    std::vector<Tensor> outputs;
    if (std::optional<RunFailure> failure = interpreter->run(
            {arguments.data(), arguments.size()}, outputs, timings))
      return reportFailure(*failure);
    for (const auto &[index, strings] : labels) {
      Tensor picked(DType::String, outputs[index].shape());
      for (int64_t i = 0; i < picked.size(); ++i)
        picked.as<std::string>()[i] = strings[outputs[index].getInt(i)];
      outputs[index] = picked;
    }
    return outputs;
  }

  Location loc;
  ThreadPool pool;
  std::shared_ptr<void> code;
  Plan plan;
  std::vector<std::string> names;
  std::vector<std::pair<Location, std::string>> messages;
  /// The outputs that are indices, with the strings that they pick.
  std::vector<std::pair<unsigned, std::vector<std::string>>> labels;
  std::optional<Interpreter> interpreter;
  std::mutex mutex;
};

} // namespace

FailureOr<std::unique_ptr<JitExecutable>>
compileJit(func::FuncOp function, const JitOptions &options) {
  auto jit = std::make_unique<Jit>(function.getLoc(), options);
  if (failed(jit->compile(function, options)))
    return failure();
  return std::unique_ptr<JitExecutable>(std::move(jit));
}

LogicalResult emitKernels(func::FuncOp function, const JitOptions &jitOptions,
                          KernelForm form, raw_ostream &stream) {
  FailureOr<codegen::CodegenOptions> options =
      codegenOptions(function.getLoc(), jitOptions);
  if (failed(options))
    return failure();
  FailureOr<OwningOpRef<ModuleOp>> lowered =
      prepareForCodegen(function, jitOptions.precision);
  if (failed(lowered))
    return failure();
  FailureOr<codegen::CompiledFunction> formed = codegen::formKernels(
      onlyFunction(**lowered), function.getFunctionType(), *options);
  if (failed(formed))
    return failure();
  if (form == KernelForm::Mlir) {
    for (codegen::Kernel &kernel : formed->kernels)
      stream << kernel.module->getBody()->front() << '\n';
    return success();
  }
  ThreadPool pool(threadCount(jitOptions));
  FailureOr<std::vector<std::string>> assembly = compileKernels(
      formed->kernels, options->target, CodeForm::Assembly, pool);
  if (failed(assembly))
    return failure();
  llvm::interleave(*assembly, stream, "\n");
  return success();
}

} // namespace mil
