//===- Main.cpp - Converts a model between containers ---------------------===//

#include "lib/model/RandomWeights.h"
#include "mlir/IR/AsmState.h"
#include "tools/common/CommandLine.h"
#include "tools/common/Output.h"
#include "llvm/Support/InitLLVM.h"

using namespace mil;
using namespace mlir;
namespace cl = llvm::cl;

static ModelFlags paths;
static cl::opt<bool> toMLIR("import-mil", cl::desc("Print the program as MLIR"),
                            cl::cat(toolCategory()));
static cl::opt<bool> toMIL("export-mil", cl::desc("Print the program as MIL"),
                           cl::cat(toolCategory()));
static cl::opt<bool>
    randomWeights("random-weights",
                  cl::desc("Make up the weights whose file is absent"),
                  cl::cat(toolCategory()));
static cl::opt<uint64_t> seed("seed", cl::desc("The seed of random weights"),
                              cl::value_desc("N"), cl::cat(toolCategory()));

static LogicalResult translate() {
  if (toMLIR && toMIL)
    return reportError("give only one of --import-mil and --export-mil");
  if (!toMLIR && !toMIL && paths.output == "-")
    return reportError(
        "give -o, --import-mil or --export-mil; --help says more");
  if ((toMLIR &&
       failed(checkExtension(paths.output, "--import-mil", ".mlir"))) ||
      (toMIL && failed(checkExtension(paths.output, "--export-mil", ".mil"))))
    return failure();

  if (failed(paths.check()))
    return failure();
  std::unique_ptr<Model> model = Model::load(paths.input.getValue());
  if (!model)
    return failure();
  if (randomWeights)
    for (ModuleOp program : model->programs())
      if (failed(fillRandomWeights(program, seed)))
        return failure();
  return writeModel(*model, paths,
                    toMIL ? PrintFormat::MIL : PrintFormat::MLIR);
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  registerAsmPrinterCLOptions();
  parseCommandLine(argc, argv,
                   "Converts a Core ML program between .mil, .mlir, .mlmodelc "
                   "and .mlpackage, or exports it as .onnx.\n"
                   "With no model, or with -, reads MIL or MLIR text from "
                   "standard input.\n");
  return exitCode(translate());
}
