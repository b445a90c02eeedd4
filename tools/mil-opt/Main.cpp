//===- Main.cpp - Runs passes on a model ----------------------------------===//

#include "dialect/Notices.h"
#include "lib/engine/HostScope.h"
#include "mlir/IR/AsmState.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/Timing.h"
#include "passes/Passes.h"
#include "tools/common/CommandLine.h"
#include "tools/common/Output.h"
#include "tools/mil-opt/PassProgress.h"
#include "tools/mil-opt/Plugins.h"
#include "tools/mil-opt/Splitting.h"
#include "tools/mil-opt/Summary.h"
#include "tools/mil-opt/TestCases.h"
#include "tools/mil-opt/Verification.h"
#include "llvm/Support/InitLLVM.h"

using namespace mil;
using namespace mlir;
namespace cl = llvm::cl;

static ModelFlags paths;
static cl::opt<bool> toMIL("export-mil", cl::desc("Print MIL in place of MLIR"),
                           cl::cat(toolCategory()));
static cl::opt<bool> splitInput(
    "split-input-file",
    cl::desc("Take each part between lines of // ----- as a program"),
    cl::cat(toolCategory()));
static cl::opt<bool>
    verifyDiagnostics("verify-diagnostics",
                      cl::desc("Compare diagnostics with expected-* comments"),
                      cl::cat(toolCategory()));
static cl::opt<bool>
    verifyEach("verify-each", cl::desc("Verify after each pass (default true)"),
               cl::init(true), cl::cat(toolCategory()));

static LogicalResult runPasses(ModuleOp program,
                               const PassPipelineCLParser &pipeline,
                               TimingScope &timing) {
  auto passes = PassManager::on<ModuleOp>(program.getContext(),
                                          PassManager::Nesting::Implicit);
  passes.enableVerifier(verifyEach);
  if (failed(applyPassManagerCLOptions(passes)) ||
      failed(pipeline.addToPipeline(passes, reportError)))
    return failure();
  if (failed(addVerification(passes)))
    return failure();
  passes.enableTiming(timing);
  return passes.run(program);
}

/// Whether the command asks for a report and not for a model: it names no
/// output, and its last pass only prints.
static bool wantsOnlyReport(const PassPipelineCLParser &pipeline) {
  OpPassManager passes(ModuleOp::getOperationName(),
                       OpPassManager::Nesting::Implicit);
  if (paths.output.getNumOccurrences() || toMIL ||
      failed(pipeline.addToPipeline(passes,
                                    [](const Twine &) { return failure(); })) ||
      passes.empty())
    return false;
  StringRef last = std::prev(passes.end())->getArgument();
  return last.starts_with("mil-print-") || last.starts_with("mil-lint-") ||
         last == "mil-verify-coreml";
}

static LogicalResult optimize(const PassPipelineCLParser &pipeline) {
  if (toMIL && failed(checkExtension(paths.output, "--export-mil", ".mil")))
    return failure();
  if (failed(paths.check()) || failed(checkSplitFlags(paths.output)))
    return failure();
  PrintFormat format = toMIL ? PrintFormat::MIL : PrintFormat::BriefMLIR;
  DialectRegistry dialects;
  registerDialects(dialects);
  DefaultTimingManager timer;
  applyDefaultTimingManagerCLOptions(timer);
  TimingScope timing = timer.getRootScope();
  bool onlyReport = wantsOnlyReport(pipeline);
  auto transform = [&](ModuleOp program) {
    if (paths.output == "-" && !onlyReport)
      Notices::of(program.getContext()).reports = &llvm::errs();
    return runPasses(program, pipeline, timing);
  };

  if (splitInput || verifyDiagnostics) {
    if (paths.output != "-")
      return reportError(
          "--split-input-file and --verify-diagnostics print; they take no -o");
    return runTestCases(paths.input, {splitInput, verifyDiagnostics, format},
                        dialects, transform);
  }

  TimingScope loading = timing.nest("Load");
  std::unique_ptr<Model> model =
      Model::load(paths.input.getValue(), {.dialects = &dialects});
  loading.stop();
  if (!model)
    return failure();
  if (model->programs().empty() && pipeline.hasAnyOccurrences()) {
    std::string message =
        "no stage of the pipeline is an ML program, so the passes did nothing";
    if (onlyReport)
      return reportError(message);
    reportWarning(message);
  }
  std::optional<Totals> before;
  if (paths.output != "-" && pipeline.hasAnyOccurrences())
    before.emplace(*model);
  HostScope host(&model->context(), showPassProgress());
  for (ModuleOp program : model->programs())
    if (failed(transform(program)))
      return failure();
  if (onlyReport)
    return success();
  std::optional<Totals> after;
  if (before)
    after.emplace(*model);
  TimingScope writing = timing.nest("Output");
  if (failed(wantsParts() ? saveParts(*model, paths.output, paths.onnx())
                          : writeModel(*model, paths, format)))
    return failure();
  if (after)
    printSummary(*before, *after, llvm::errs());
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  mil::registerPasses();
  if (failed(loadPassPlugins(argc, argv)))
    return exitCode(failure());
  registerAsmPrinterCLOptions();
  registerMLIRContextCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  PassPipelineCLParser pipeline("", "Passes, which run in the order given");
  parseCommandLine(
      argc, argv,
      "Runs passes on a Core ML program: .mil, .mlir, .mlmodelc or "
      ".mlpackage.\n"
      "With no model, or with -, reads MIL or MLIR text from standard input.\n"
      "With no -o, prints MLIR, unless the last pass prints a report.\n",
      // All the passes are one option, which any of them names.
      {"canonicalize", "pass-pipeline", "mlir-timing",
       "mlir-print-ir-after-all", "mlir-print-debuginfo",
       "mlir-pass-statistics"});
  // A textual pipeline may name any upstream pass; as flags they would bury
  // ours.
  if (cl::getRegisteredOptions().lookup("pass-pipeline")->getNumOccurrences() !=
      0)
    registerAllPasses();
  return exitCode(optimize(pipeline));
}
