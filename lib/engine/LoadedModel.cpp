//===- LoadedModel.cpp - A model whose errors are statuses ----------------===//

#include "lib/engine/LoadedModel.h"

#include "dialect/Constants.h"
#include "dialect/Notices.h"
#include "lib/weights/WeightStore.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/Passes.h"

using namespace mlir;

namespace mil {

/// The store keeps a file once it has been asked for any of it. Faults are left
/// for whoever needs the weight.
static void mapWeightFiles(ModuleOp program) {
  WeightStore &store = weightsOf(program.getContext());
  DenseSet<StringAttr> seen;
  program.walk([&](ConstOp op) {
    if (auto blob = dyn_cast<BlobAttr>(op.getVal());
        blob && seen.insert(blob.getPath()).second)
      store.read(blob.getPath().getValue(), blob.getOffset(), DType::UInt8, {0})
          .IgnoreError();
  });
}

/// The elements of a pipeline, between the commas that no bracket encloses.
static SmallVector<StringRef> splitPipeline(StringRef pipeline) {
  SmallVector<StringRef> elements;
  int depth = 0;
  size_t start = 0;
  for (auto [index, character] : llvm::enumerate(pipeline)) {
    depth += (character == '{' || character == '(') -
             (character == '}' || character == ')');
    if (character == ',' && depth == 0)
      elements.push_back(
          pipeline.slice(std::exchange(start, index + 1), index).trim());
  }
  elements.push_back(pipeline.substr(start).trim());
  return elements;
}

/// MLIR's parser wants `func.func(...)` around a function pass. Added by name,
/// as mil-opt's flags are, it nests by itself.
static LogicalResult addElement(StringRef element, OpPassManager &passes,
                                raw_ostream &complaints) {
  auto [name, options] = element.split('{');
  const PassInfo *pass = PassInfo::lookup(name.trim());
  if (!pass || (element.contains('{') && !options.consume_back("}")))
    return parsePassPipeline(element, passes, complaints);
  return pass->addToPipeline(passes, options, [&](const Twine &message) {
    complaints << message;
    return failure();
  });
}

static LogicalResult runPasses(Model &model, StringRef pipeline) {
  MLIRContext *context = &model.context();
  DialectRegistry dialects;
  registerDialects(dialects);
  context->appendDialectRegistry(dialects);

  // Left in place, this anchor would select the modules within the program.
  pipeline = pipeline.trim();
  if (pipeline.ends_with(")") && pipeline.consume_front("builtin.module("))
    pipeline = pipeline.drop_back();
  auto passes =
      PassManager::on<ModuleOp>(context, PassManager::Nesting::Implicit);
  std::string complaint;
  llvm::raw_string_ostream complaints(complaint);
  for (StringRef element : splitPipeline(pipeline))
    if (failed(addElement(element, passes, complaints)))
      return emitError(UnknownLoc::get(context),
                       fmt::format("cannot add '{}' to the pipeline\n{}",
                                   element, complaint));
  bool passed = llvm::all_of(model.programs(), [&](ModuleOp program) {
    return succeeded(passes.run(program));
  });
  Notices::of(context).reports->flush();
  return success(passed);
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::load(const std::filesystem::path &path) {
  auto loaded = std::make_shared<LoadedModel>();
  loaded->model = Model::load(path, {.diagnostics = &loaded->shared->stream});
  if (absl::Status status = loaded->drainDiagnostics(loaded->model != nullptr);
      !status.ok())
    return status;
  llvm::for_each(loaded->model->programs(), mapWeightFiles);
  return loaded;
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::afterPasses(StringRef pipeline) {
  auto copy = std::make_shared<LoadedModel>();
  copy->shared = shared;
  absl::Status status = use([&](Model &original) {
    copy->model = original.clone();
    return runPasses(*copy->model, pipeline);
  });
  if (!status.ok())
    return status;
  return copy;
}

absl::Status
LoadedModel::use(llvm::function_ref<mlir::LogicalResult(Model &)> work) {
  std::scoped_lock lock(shared->mutex);
  return drainDiagnostics(succeeded(work(*model)));
}

absl::Status LoadedModel::drainDiagnostics(bool succeeded) {
  std::string text = std::exchange(shared->diagnostics, {});
  if (!succeeded)
    return absl::AbortedError(llvm::StringRef(text).rtrim('\n').str());
  if (!text.empty())
    llvm::errs() << text;
  return absl::OkStatus();
}

bool holdsDiagnostics(const absl::Status &status) {
  return absl::IsAborted(status);
}

} // namespace mil
