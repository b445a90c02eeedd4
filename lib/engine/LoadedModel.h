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
  /// The weight files are mapped at once, so the model's folder may then be
  /// removed or replaced.
  static absl::StatusOr<std::shared_ptr<LoadedModel>>
  load(const std::filesystem::path &path);
  /// Reads MIL or MLIR text, in which `@model_path` is `folder`.
  static absl::StatusOr<std::shared_ptr<LoadedModel>>
  load(llvm::StringRef text, const std::filesystem::path &folder);

  /// Calls `work` on the model, one caller at a time. If it fails, the status
  /// holds the diagnostics; if not, any warnings go to standard error.
  absl::Status use(llvm::function_ref<mlir::LogicalResult(Model &)> work);

  /// A copy that `edit` has changed. Callers of the two models take turns.
  absl::StatusOr<std::shared_ptr<LoadedModel>>
  edited(llvm::function_ref<mlir::LogicalResult(Model &)> edit);

  /// A copy on which passes have run. `pipeline` is in MLIR's textual form, as
  /// `mil-optimize,mil-palettize{bits=4}`, and may name any registered pass;
  /// see `registerPasses`.
  absl::StatusOr<std::shared_ptr<LoadedModel>>
  afterPasses(llvm::StringRef pipeline);
  /// The same, with the passes' reports and remarks sent to `reports`.
  absl::StatusOr<std::shared_ptr<LoadedModel>>
  afterPasses(llvm::StringRef pipeline, llvm::raw_ostream &reports);

private:
  /// Goes with the context, which copies share.
  struct Shared;

  static std::shared_ptr<Shared> makeShared();
  static absl::StatusOr<std::shared_ptr<LoadedModel>>
  open(llvm::function_ref<std::unique_ptr<Model>(const LoadOptions &)> read);
  absl::Status drainDiagnostics(bool succeeded);

  std::shared_ptr<Shared> shared = makeShared();
  std::unique_ptr<Model> model;
};

/// Whether the message is diagnostics, complete with their place and `error:`.
bool holdsDiagnostics(const absl::Status &status);

} // namespace mil

#endif // MIL_LIB_ENGINE_LOADEDMODEL_H
