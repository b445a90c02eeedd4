//===- Zip.h - What the readers of zip files share ------------------------===//

#ifndef MIL_LIB_TENSOR_ZIP_H
#define MIL_LIB_TENSOR_ZIP_H

#include "absl/status/statusor.h"

#include <zip.h>

#include <filesystem>
#include <memory>

namespace mil {

using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// `flags` are libzip's. `notZip` is the message for any other kind of file.
absl::StatusOr<ZipArchive> openZip(const std::filesystem::path &path, int flags,
                                   std::string_view notZip);

/// Refuses an entry whose sizes a file of `fileSize` bytes cannot back, since
/// memory or disk is taken by them.
absl::Status checkZipSizes(const zip_stat_t &entry, uint64_t fileSize);

} // namespace mil

#endif // MIL_LIB_TENSOR_ZIP_H
