//===- Verification.cpp - The flags of --mil-verify-numerics --------------===//

#include "tools/mil-opt/Verification.h"

#include "lib/jit/Jit.h"
#include "lib/reference/Evaluator.h"
#include "lib/support/Status.h"
#include "lib/tensor/Npz.h"
#include "passes/numerics/VerifyNumerics.h"
#include "tools/common/CommandLine.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace mil {

static cl::opt<bool> verifyNumerics(
    "mil-verify-numerics",
    cl::desc(
        "Run the model before and after each pass, and stop at a difference"),
    cl::cat(toolCategory()));
static cl::opt<std::string> inputsPath(
    "inputs",
    cl::desc("Inputs and states to verify on, in place of seeded ones"),
    cl::value_desc("in.npz"), cl::cat(toolCategory()));
static cl::opt<double> tolerance(
    "tolerance",
    cl::desc(
        "The relative L2 error to accept (default 1e-4, or 5e-3 with fp16)"),
    cl::cat(toolCategory()));

namespace {
enum class VerifyEngine : uint8_t { Jit, Reference };
} // namespace

static cl::opt<VerifyEngine>
    engine("engine", cl::desc("What runs the model to verify it"),
           cl::values(clEnumValN(VerifyEngine::Jit, "jit",
                                 "Compiled kernels (default)"),
                      clEnumValN(VerifyEngine::Reference, "reference",
                                 "The plain loops that define the ops")),
           cl::init(VerifyEngine::Jit), cl::cat(toolCategory()));

static FailureOr<std::unique_ptr<Executable>> compile(func::FuncOp function,
                                                      Precision precision) {
  if (engine == VerifyEngine::Reference)
    return compileReference(function, precision);
  FailureOr<std::unique_ptr<JitExecutable>> compiled =
      compileJit(function, {.precision = precision});
  if (failed(compiled))
    return failure();
  return std::unique_ptr<Executable>(*std::move(compiled));
}

LogicalResult addVerification(PassManager &passes) {
  if (!verifyNumerics) {
    for (cl::Option *flag :
         std::array<cl::Option *, 3>{&inputsPath, &tolerance, &engine})
      if (flag->getNumOccurrences())
        return reportError(
            fmt::format("--{} needs --mil-verify-numerics", flag->ArgStr));
    return success();
  }
  VerifyNumericsOptions options{.compiler = compile};
  if (tolerance.getNumOccurrences()) {
    if (!(tolerance >= 0))
      return reportError(fmt::format("--tolerance is {}; expected 0 or more",
                                     tolerance.getValue()));
    options.tolerance = tolerance;
  }
  if (!inputsPath.empty()) {
    absl::StatusOr<TensorMap> inputs = readNpz(inputsPath.getValue());
    if (!inputs.ok())
      return reportError(messageOf(inputs.status()));
    options.inputs = *std::move(inputs);
  }
  passes.getContext()->disableMultithreading();
  passes.addInstrumentation(createNumericsVerifier(std::move(options)));
  return success();
}

} // namespace mil
