//===- Splitting.cpp - The flags that split a model -----------------------===//

#include "tools/mil-opt/Splitting.h"

#include "passes/analysis/Statistics.h"
#include "passes/analysis/Weights.h"
#include "passes/transforms/partition/Split.h"
#include "tools/common/CommandLine.h"

using namespace mlir;
namespace cl = llvm::cl;
namespace fs = std::filesystem;

namespace mil {

static cl::opt<unsigned> partCount(
    "split-parts",
    cl::desc("Save N parts of equal weight, as OUT.part1.mlmodelc and so on"),
    cl::value_desc("N"), cl::cat(toolCategory()));
static cl::opt<uint64_t> maxBytes(
    "split-max-bytes",
    cl::desc("Save the fewest parts whose weights take at most N bytes each"),
    cl::value_desc("N"), cl::cat(toolCategory()));
static cl::opt<bool> shareStates(
    "split-states",
    cl::desc("Let each part declare only its own layers' share of a cache"),
    cl::cat(toolCategory()));

bool wantsParts() {
  return partCount.getNumOccurrences() || maxBytes.getNumOccurrences();
}

LogicalResult checkSplitFlags(StringRef output) {
  if (!wantsParts())
    return shareStates
               ? reportError(
                     "--split-states needs --split-parts or --split-max-bytes")
               : success();
  if (partCount.getNumOccurrences() && maxBytes.getNumOccurrences())
    return reportError(
        "found --split-parts and --split-max-bytes; expected one of them");
  StringRef flag =
      maxBytes.getNumOccurrences() ? maxBytes.ArgStr : partCount.ArgStr;
  if (partCount == 0 && maxBytes == 0)
    return reportError(fmt::format("--{} is 0; expected 1 or more", flag));
  if (output == "-")
    return reportError(
        fmt::format("--{} saves several models, so it needs -o", flag));
  return success();
}

static fs::path pathOfPart(StringRef output, size_t number) {
  fs::path path = output.rtrim('/').str();
  return path.replace_extension(
      fmt::format(".part{}{}", number, path.extension().string()));
}

LogicalResult saveParts(Model &model, StringRef output,
                        const OnnxOptions &onnx) {
  if (model.isPipeline())
    return reportError("cannot split a pipeline; its stages are models that "
                       "can be split one by one");
  auto parts = splitProgram(model.programs().front(),
                            {partCount, maxBytes, shareStates});
  if (failed(parts))
    return failure();
  std::vector<ModuleOp> programs;
  std::vector<fs::path> paths;
  for (OwningOpRef<ModuleOp> &part : *parts) {
    programs.push_back(*part);
    paths.push_back(pathOfPart(output, programs.size()));
  }
  if (failed(model.saveTogether(programs, paths, onnx)))
    return failure();
  for (auto [program, path] : llvm::zip(programs, paths))
    llvm::outs() << fmt::format(
        "{}: {} of weights\n", path.string(),
        spellBytes(collectStatistics(program).weightBytes));
  std::error_code ignored;
  if (fs::path next = pathOfPart(output, parts->size() + 1);
      fs::exists(next, ignored))
    reportWarning(
        fmt::format("'{}' is not a part of this split", next.string()));
  return success();
}

} // namespace mil
