//===- LoadedModel.cpp - A model whose errors are statuses ----------------===//

#include "lib/engine/LoadedModel.h"

namespace mil {

absl::StatusOr<std::shared_ptr<LoadedModel>>
LoadedModel::load(const std::filesystem::path &path) {
  auto loaded = std::make_shared<LoadedModel>();
  loaded->model = Model::load(path, {.diagnostics = &loaded->stream});
  if (absl::Status status = loaded->drainDiagnostics(loaded->model != nullptr);
      !status.ok())
    return status;
  return loaded;
}

absl::Status
LoadedModel::use(llvm::function_ref<mlir::LogicalResult(Model &)> work) {
  std::scoped_lock lock(mutex);
  return drainDiagnostics(succeeded(work(*model)));
}

absl::Status LoadedModel::drainDiagnostics(bool succeeded) {
  std::string text = std::exchange(diagnostics, {});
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
