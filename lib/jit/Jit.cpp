//===- Jit.cpp - Compiles a function for the CPU --------------------------===//

#include "lib/jit/Jit.h"

#include "lib/jit/CompileKernels.h"
#include "lib/jit/KernelCache.h"
#include "lib/jit/KernelLinker.h"
#include "lib/support/Quotas.h"
#include "lib/support/Status.h"
#include "passes/codegen/Codegen.h"
#include "passes/codegen/plan/LoadWeights.h"
#include "passes/codegen/plan/Runner.h"
#include "llvm/Support/Threading.h"

using namespace mlir;

namespace mil {

namespace {

unsigned threadCount(const JitOptions &options) {
  static const std::optional<int64_t> quota = readQuotas().cores;
  if (options.threads)
    return options.threads;
  return std::min<int64_t>(
      llvm::heavyweight_hardware_concurrency().compute_thread_count(),
      quota.value_or(INT64_MAX));
}

class Jit : public JitExecutable {
public:
  explicit Jit(const JitOptions &options) : pool(threadCount(options)) {}

  LogicalResult compile(func::FuncOp function, const JitOptions &jitOptions) {
    Location loc = function.getLoc();
    FailureOr<codegen::CodegenOptions> options = codegen::optionsFor(
        function.getContext(), jitOptions.cpu, jitOptions.precision);
    if (failed(options))
      return failure();
    if (absl::Status runs = checkRunsHere(options->target); !runs.ok())
      return emitError(loc, messageOf(runs));
    KernelCache cache(options->target);
    llvm::StringMap<std::string> cached;
    options->isCompiled = [&](StringRef name) {
      std::optional<std::string> object = cache.find(name);
      return object && cached.try_emplace(name, *std::move(object)).second;
    };

    FailureOr<codegen::PlannedFunction> planned =
        codegen::planFunction(function, jitOptions.precision, *options);
    if (failed(planned))
      return failure();
    codegen::CompiledFunction &compiled = planned->compiled;
    FailureOr<std::vector<std::string>> objects = compileKernels(
        compiled.kernels, options->target, CodeForm::Object, pool);
    if (failed(objects) || failed(loadWeights(compiled, pool, loc)))
      return failure();

    std::vector<std::string> names;
    for (auto [kernel, object] : llvm::zip(compiled.kernels, *objects)) {
      names.push_back(kernel.name);
      if (object.empty())
        object = std::move(cached[kernel.name]);
      else
        cache.add(kernel.name, object);
    }
    if (absl::Status trimmed = cache.trim(); !trimmed.ok())
      emitWarning(UnknownLoc::get(loc.getContext()), messageOf(trimmed));
    absl::StatusOr<LinkedKernels> linked = linkKernels(names, *objects);
    if (!linked.ok())
      return emitError(loc, messageOf(linked.status()));
    code = linked->owner;
    compiled.plan.kernels = linked->functions;
    runner.emplace(std::move(compiled), pool, loc);
    return success();
  }

  FailureOr<std::vector<Tensor>> run(ArrayRef<Tensor> arguments) override {
    return runner->run(arguments);
  }

  FailureOr<std::vector<KernelEvent>>
  profile(ArrayRef<Tensor> arguments) override {
    const codegen::CompiledFunction &compiled = runner->getCompiled();
    std::vector<runtime::LaunchTiming> timings;
    timings.reserve(compiled.plan.launches.size());
    if (failed(runner->run(arguments, &timings)))
      return failure();
    std::vector<KernelEvent> events;
    for (const runtime::LaunchTiming &timing : timings) {
      // Six digits of the hash tell the kernels of one model apart.
      const std::string &name = compiled.kernels[timing.launch->kernel].name;
      events.push_back({name.substr(0, name.rfind('_') + 7),
                        timing.launch->values, timing.startMicroseconds,
                        timing.microseconds, static_cast<double>(timing.flops),
                        static_cast<double>(timing.bytes)});
    }
    return events;
  }

private:
  runtime::ThreadPool pool;
  std::shared_ptr<void> code;
  std::optional<codegen::Runner> runner;
};

} // namespace

FailureOr<std::unique_ptr<JitExecutable>>
compileJit(func::FuncOp function, const JitOptions &options) {
  auto jit = std::make_unique<Jit>(options);
  if (failed(jit->compile(function, options)))
    return failure();
  return std::unique_ptr<JitExecutable>(std::move(jit));
}

LogicalResult emitKernels(func::FuncOp function, const JitOptions &jitOptions,
                          KernelForm form, raw_ostream &stream) {
  if (form == KernelForm::Plan)
    return codegen::printPlan(function, jitOptions.cpu, jitOptions.precision,
                              stream);
  FailureOr<codegen::CodegenOptions> options = codegen::optionsFor(
      function.getContext(), jitOptions.cpu, jitOptions.precision);
  if (failed(options))
    return failure();
  FailureOr<codegen::PlannedFunction> planned =
      codegen::planFunction(function, jitOptions.precision, *options);
  if (failed(planned))
    return failure();
  std::vector<codegen::Kernel> &kernels = planned->compiled.kernels;
  if (form == KernelForm::Mlir) {
    for (codegen::Kernel &kernel : kernels)
      stream << kernel.module->getBody()->front() << '\n';
    return success();
  }
  runtime::ThreadPool pool(threadCount(jitOptions));
  FailureOr<std::vector<std::string>> assembly =
      compileKernels(kernels, options->target, CodeForm::Assembly, pool);
  if (failed(assembly))
    return failure();
  llvm::interleave(*assembly, stream, "\n");
  return success();
}

} // namespace mil
