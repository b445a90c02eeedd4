//===- GitLfs.h - The text that Git LFS leaves in place of a file ---------===//
//
// A clone made without Git LFS has such a pointer for each large file, so every
// reader names it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_SUPPORT_GITLFS_H
#define MIL_LIB_SUPPORT_GITLFS_H

#include "lib/support/Status.h"

#include <filesystem>
#include <fstream>
#include <string_view>

namespace mil {

inline absl::Status checkNotLfsPointer(std::string_view contents) {
  if (contents.starts_with("version https://git-lfs"))
    return invalid(
        "found a Git LFS pointer in place of the file; run 'git lfs pull'");
  return absl::OkStatus();
}

/// Passes what it cannot read, and leaves pipes unread.
inline absl::Status
checkFileIsNotLfsPointer(const std::filesystem::path &path) {
  std::string start(64, '\0');
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return checkNotLfsPointer(start);
}

} // namespace mil

#endif // MIL_LIB_SUPPORT_GITLFS_H
