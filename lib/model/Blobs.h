//===- Blobs.h - The references to weight files in a program --------------===//

#ifndef MIL_LIB_MODEL_BLOBS_H
#define MIL_LIB_MODEL_BLOBS_H

#include "lib/model/Staging.h"

#include <set>

namespace mil {

/// Where a container keeps its weights, relative to `@model_path`.
constexpr llvm::StringLiteral usualWeightFile = "weights/weight.bin";

void mapBlobs(mlir::ModuleOp program,
              llvm::function_ref<mlir::Attribute(BlobAttr)> map);

/// The reference's path from `@model_path`.
fs::path relativePath(BlobAttr blob);
BlobAttr withPath(BlobAttr blob, const fs::path &relative, uint64_t offset);

/// The files that the programs refer to, relative to `@model_path`.
std::set<fs::path> weightFilesOf(llvm::ArrayRef<mlir::ModuleOp> programs);
/// Those of them that do not exist.
std::set<fs::path> absentWeightFilesOf(llvm::ArrayRef<mlir::ModuleOp> programs);
/// Maps the files, which may then be removed or replaced.
void holdWeightFiles(llvm::ArrayRef<mlir::ModuleOp> programs);

/// Rewrites references for an `@model_path` that moves from the folder `from`
/// to the folder `to`. Both are relative to the outer model.
void rebaseBlobs(mlir::ModuleOp program, const fs::path &from,
                 const fs::path &to);

/// Whether some record is used by more than one of the programs.
bool shareWeights(llvm::ArrayRef<mlir::ModuleOp> programs);

/// Writes in place the weights that passes have made.
mlir::LogicalResult inlineUnsavedWeights(mlir::ModuleOp program);

/// Copies each record that the programs use, once, to a new file in the staged
/// folder `root`, and points them at it. References to absent files are kept.
/// The file is called `name` unless one of those is. Gives its name, which is
/// empty if there was nothing to copy.
mlir::FailureOr<fs::path> saveWeights(llvm::ArrayRef<mlir::ModuleOp> programs,
                                      Staging &staging, const fs::path &root,
                                      const fs::path &name);

} // namespace mil

#endif // MIL_LIB_MODEL_BLOBS_H
