//===- LoadedModel.cpp - A model whose errors are statuses ----------------===//

#include "lib/engine/LoadedModel.h"

#include "dialect/Notices.h"
#include "lib/engine/PassPipeline.h"
#include "lib/model/Blobs.h"
#include "lib/model/Diagnostics.h"
#include "lib/support/Turns.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace mil {

struct LoadedModel::Shared {
  Turns turns;
  std::string diagnostics;
  llvm::raw_string_ostream stream{diagnostics};
};

std::shared_ptr<LoadedModel::Shared> LoadedModel::makeShared() {
  return std::make_shared<Shared>();
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::load(const std::filesystem::path &path) {
  return open(
      [&](const LoadOptions &options) { return Model::load(path, options); });
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::load(StringRef text, const std::filesystem::path &folder) {
  return open([&](const LoadOptions &options) {
    return Model::load(llvm::MemoryBuffer::getMemBufferCopy(text, "<text>"),
                       folder, options);
  });
}

absl::StatusOr<std::shared_ptr<LoadedModel>> LoadedModel::open(
    function_ref<std::unique_ptr<Model>(const LoadOptions &)> read) {
  auto loaded = std::make_shared<LoadedModel>();
  loaded->model = read({.diagnostics = &loaded->shared->stream});
  if (absl::Status status = loaded->drainDiagnostics(loaded->model != nullptr);
      !status.ok())
    return status;
  holdWeightFiles(loaded->model->programs());
  return loaded;
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::edited(function_ref<LogicalResult(Model &)> edit) {
  auto copy = std::make_shared<LoadedModel>();
  copy->shared = shared;
  absl::Status status = use([&](Model &original) {
    copy->model = original.clone();
    return edit(*copy->model);
  });
  if (!status.ok())
    return status;
  return copy;
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::afterPasses(StringRef pipeline) {
  return edited([&](Model &copy) { return runPassPipeline(copy, pipeline); });
}

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::afterPasses(StringRef pipeline, raw_ostream &reports) {
  return edited([&](Model &copy) {
    llvm::SaveAndRestore redirect(Notices::of(&copy.context()).reports,
                                  &reports);
    ScopedDiagnosticHandler remarks(&copy.context(), [&](Diagnostic &said) {
      if (said.getSeverity() != DiagnosticSeverity::Remark)
        return failure();
      printDiagnostic(said, copy.sourceMgr(), reports);
      return success();
    });
    return runPassPipeline(copy, pipeline);
  });
}

absl::Status
LoadedModel::use(llvm::function_ref<mlir::LogicalResult(Model &)> work) {
  return shared->turns.take(
      [&] { return drainDiagnostics(succeeded(work(*model))); });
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
