//===- Demo.cpp - A run that needs no model -------------------------------===//

#include "tools/mil-run/Demo.h"

#include "absl/cleanup/cleanup.h"
#include "dialect/Constants.h"
#include "lib/support/Status.h"
#include "passes/Passes.h"
#include "tools/mil-run/Session.h"
#include "tools/mil-run/TextFile.h"
#include "llvm/Support/FileSystem.h"

namespace fs = std::filesystem;

namespace mil {

/// The files of utils/demo/attention.mlmodelc.
#include "tools/mil-run/DemoModel.inc"

static absl::Status unpackModel(const fs::path &folder) {
  std::error_code ignored;
  fs::create_directories(folder / "weights", ignored);
  MIL_RETURN_IF_ERROR(
      writeText((folder / "model.mil").string(), std::string(demoProgram)));
  return writeText((folder / "weights" / "weight.bin").string(),
                   std::string(demoWeights));
}

/// Prints the ops that compute, in order.
static absl::Status listOps(llvm::StringRef title, LoadedModel &loaded) {
  return loaded.use([&](Model &model) {
    std::vector<std::string> kinds;
    for (mlir::ModuleOp program : model.programs())
      program.walk([&](mlir::Operation *op) {
        if (op->getNumResults() > 0 && !isConstant(op->getResult(0)))
          kinds.push_back(op->getName().stripDialect().str());
      });
    llvm::outs() << fmt::format("{}, {} ops:\n  {}\n", title, kinds.size(),
                                fmt::join(kinds, " "));
    return mlir::success();
  });
}

static absl::Status optimize(const fs::path &from, const fs::path &to) {
  registerPasses();
  auto original = LoadedModel::load(from);
  MIL_RETURN_IF_ERROR(original.status());
  MIL_RETURN_IF_ERROR(listOps("Before", **original));
  auto optimized = (*original)->afterPasses("mil-optimize");
  MIL_RETURN_IF_ERROR(optimized.status());
  MIL_RETURN_IF_ERROR(listOps("After", **optimized));
  return (*optimized)->use([&](Model &model) { return model.save(to); });
}

absl::StatusOr<bool> runDemo(Flags flags) {
  llvm::SmallString<128> scratch;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory("mil-demo", scratch))
    return invalid("cannot make a temporary folder: {}", error.message());
  fs::path folder = scratch.c_str();
  absl::Cleanup remover = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  fs::path original = folder / "attention.mlmodelc";
  fs::path optimized = folder / "optimized.mlpackage";
  MIL_RETURN_IF_ERROR(unpackModel(original));

  llvm::outs() << "A block of attention with 4-bit weights. The commands do "
                  "the same for your model.\n\n"
                  "$ mil-opt attention.mlmodelc --mil-optimize -o "
                  "optimized.mlpackage\n";
  MIL_RETURN_IF_ERROR(optimize(original, optimized));

  flags.models = {optimized};
  flags.randomInputs = true;
  flags.benchmark = flags.benchmark ? flags.benchmark : 100;
  flags.compare = {original};
  flags.innerValues = false;
  flags.toleranceGiven = true;
  llvm::outs() << fmt::format(
      "\n$ mil-run optimized.mlpackage --random-inputs --benchmark={} "
      "--compare=attention.mlmodelc\n",
      flags.benchmark);
  return runSession(flags, std::chrono::steady_clock::now());
}

} // namespace mil
