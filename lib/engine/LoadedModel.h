//===- LoadedModel.h - A model whose errors are statuses ------------------===//
//
// The IR code reports through MLIR's diagnostics, and the engine's callers want
// values. This is where the one becomes the other.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_ENGINE_LOADEDMODEL_H
#define MIL_LIB_ENGINE_LOADEDMODEL_H

#include "absl/status/statusor.h"
#include "lib/model/Model.h"

#include <mutex>

namespace mil {

class LoadedModel {
public:
  static absl::StatusOr<std::shared_ptr<LoadedModel>>
  load(const std::filesystem::path &path);

  /// Calls `work` on the model, one caller at a time. If it fails, the status
  /// holds the diagnostics; if not, any warnings go to standard error.
  absl::Status use(llvm::function_ref<mlir::LogicalResult(Model &)> work);

private:
  absl::Status drainDiagnostics(bool succeeded);

  std::mutex mutex;
  std::string diagnostics;
  llvm::raw_string_ostream stream{diagnostics};
  std::unique_ptr<Model> model;
};

/// Whether the message is diagnostics, complete with their place and `error:`.
bool holdsDiagnostics(const absl::Status &status);

} // namespace mil

#endif // MIL_LIB_ENGINE_LOADEDMODEL_H
