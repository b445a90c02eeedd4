//===- BlobWriter.h - Streamed writes of weight.bin -----------------------===//
//
// Each tensor goes to the file as it arrives. The file is valid only after
// `finish`, so write it under a temporary name.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_WEIGHTS_BLOBWRITER_H
#define MIL_LIB_WEIGHTS_BLOBWRITER_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <filesystem>
#include <memory>

namespace mil {

class BlobWriter {
public:
  /// Creates the file, or empties it.
  static absl::StatusOr<std::unique_ptr<BlobWriter>>
  create(const std::filesystem::path &path);
  ~BlobWriter();
  BlobWriter(const BlobWriter &) = delete;
  BlobWriter &operator=(const BlobWriter &) = delete;

  /// Gives the offset of the new record, which is what BLOBFILE names.
  absl::StatusOr<uint64_t> append(const Tensor &tensor);

  /// Completes the header and closes the file.
  absl::Status finish();

private:
  BlobWriter(int descriptor, std::string name);
  absl::Status write(uint64_t offset, const void *data, uint64_t size);

  int descriptor;
  std::string name;
  uint32_t count = 0;
  uint64_t end = 0;
};

} // namespace mil

#endif // MIL_LIB_WEIGHTS_BLOBWRITER_H
