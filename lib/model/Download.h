//===- Download.h - A model as it is downloaded ---------------------------===//
//
// Containers are folders, so they are published as zips, and unpacking one
// often adds a folder around the model.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_DOWNLOAD_H
#define MIL_LIB_MODEL_DOWNLOAD_H

#include "lib/model/Files.h"

namespace mil {

/// The one model that a folder holds somewhere within it, or else the folder.
/// Fails if there are several.
absl::StatusOr<fs::path> findModelIn(const fs::path &folder);

/// Told by the content.
bool isZipFile(const fs::path &path);

/// Unpacks the zip into a temporary folder, has `read` open the one model in
/// it, and removes the folder. The weights stay mapped. Places in the model,
/// and the diagnostics that go to `messages`, read as if the zip were that
/// folder.
mlir::FailureOr<Specification> readZip(
    const fs::path &zip, llvm::SourceMgr &sources, llvm::raw_ostream &messages,
    mlir::MLIRContext *context,
    llvm::function_ref<mlir::FailureOr<Specification>(const fs::path &)> read);

} // namespace mil

#endif // MIL_LIB_MODEL_DOWNLOAD_H
