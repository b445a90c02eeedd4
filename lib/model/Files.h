//===- Files.h - Reading the files of a container -------------------------===//
//
// A container comes from a stranger. Nothing is read through a path that leaves
// it, or from what is not a regular file.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_MODEL_FILES_H
#define MIL_LIB_MODEL_FILES_H

#include "lib/package/Report.h"
#include "lib/package/Specification.h"

namespace mil {

namespace fs = std::filesystem;

/// These follow links, and take an error for no.
bool isPresent(const fs::path &path);
bool isFolder(const fs::path &path);
bool isSameFile(const fs::path &a, const fs::path &b);

/// Whether a relative path stays inside the folder that it starts from.
bool staysInside(const fs::path &relative);

/// Reads a regular file that is not a Git LFS pointer. Gives null after
/// reporting an error.
std::unique_ptr<llvm::MemoryBuffer> readFile(const fs::path &path,
                                             mlir::MLIRContext *context);
/// The same, but reports nothing.
std::unique_ptr<llvm::MemoryBuffer> readQuietly(const fs::path &path,
                                                mlir::MLIRContext *context);

/// Reports a Git LFS pointer, and bytes that no text starts with.
mlir::LogicalResult checkIsText(const llvm::MemoryBuffer &file,
                                mlir::Location loc);

/// Adds the files under `folder` that `isWanted`, which also decides on
/// folders. One that a link has put outside the folder `boundary` is added to
/// `refused` instead.
mlir::LogicalResult
collectSideFiles(const fs::path &folder, const fs::path &boundary,
                 llvm::function_ref<bool(const fs::path &relative)> isWanted,
                 SideFiles &files, std::vector<std::string> &refused,
                 mlir::MLIRContext *context);

/// Empty if there is no such file.
llvm::StringRef contentsOf(const SideFiles &files, const std::string &name);
void setContents(SideFiles &files, const std::string &name,
                 llvm::StringRef bytes);

} // namespace mil

#endif // MIL_LIB_MODEL_FILES_H
