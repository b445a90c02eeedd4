//===- Verification.cpp - The flags of --mil-verify-numerics --------------===//

#include "tools/mil-opt/Verification.h"

#include "lib/support/Status.h"
#include "passes/numerics/Host.h"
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
static cl::list<std::string> inputs(
    "inputs",
    cl::desc("Samples to verify on, in place of seeded ones: an .npz file, a "
             "picture, a folder or NAME=FILE"),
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

LogicalResult addVerification(PassManager &passes) {
  if (!verifyNumerics) {
    for (cl::Option *flag : std::array<cl::Option *, 3>{std::addressof(inputs),
                                                        &tolerance, &engine})
      if (flag->getNumOccurrences())
        return reportError(
            fmt::format("--{} needs --mil-verify-numerics", flag->ArgStr));
    return success();
  }
  VerifyNumericsOptions options;
  if (engine == VerifyEngine::Jit)
    options.compiler = Host::of(passes.getContext()).compiler;
  if (tolerance.getNumOccurrences()) {
    if (!(tolerance >= 0))
      return reportError(fmt::format("--tolerance is {}; expected 0 or more",
                                     tolerance.getValue()));
    options.tolerance = tolerance;
  }
  absl::StatusOr<SampleFiles> samples =
      SampleFiles::list(std::vector(inputs.begin(), inputs.end()));
  if (!samples.ok())
    return reportError(messageOf(samples.status()));
  // A wrong path shows even if no pass changes anything.
  if (absl::Status status = samples->read(0).status(); !status.ok())
    return reportError(messageOf(status));
  options.samples = *std::move(samples);
  passes.getContext()->disableMultithreading();
  addNumericsVerifier(passes, std::move(options));
  return success();
}

} // namespace mil
