//===- Zip.cpp - What the readers of zip files share ----------------------===//

#include "lib/tensor/Zip.h"

#include "lib/support/Status.h"

namespace fs = std::filesystem;

namespace mil {

absl::StatusOr<ZipArchive> openZip(const fs::path &path, int flags,
                                   std::string_view notZip) {
  // libzip would wait on a pipe, and would replace a device with its output.
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    return invalid("it is not a regular file");
  int code = 0;
  ZipArchive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive)
    return archive;
#ifdef ZIP_ER_TRUNCATED_ZIP // Only newer versions of libzip tell the two apart.
  if (code == ZIP_ER_TRUNCATED_ZIP)
    code = ZIP_ER_NOZIP;
#endif
  if (code == ZIP_ER_NOZIP)
    return invalid("{}", notZip);
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = invalid("{}", zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

absl::Status checkZipSizes(const zip_stat_t &entry, uint64_t fileSize) {
  constexpr uint64_t bestDeflateRatio = 1032;
  if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)
    return invalid("compression method {}; expected none or deflate",
                   entry.comp_method);
  uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : bestDeflateRatio;
  if (entry.comp_size > fileSize || entry.size / ratio > entry.comp_size)
    return invalid("it claims {} bytes, which a file of {} cannot hold",
                   entry.size, fileSize);
  return absl::OkStatus();
}

} // namespace mil
