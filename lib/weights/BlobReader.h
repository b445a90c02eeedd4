//===- BlobReader.h - Checked views into weight.bin -----------------------===//
//
// Offsets, types and shapes come from the model, so each is checked against
// the record, and the record against the file.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_WEIGHTS_BLOBREADER_H
#define MIL_LIB_WEIGHTS_BLOBREADER_H

#include "absl/status/statusor.h"
#include "lib/tensor/Tensor.h"

#include <string_view>

namespace mil {

class BlobReader {
public:
  /// Checks the header of the file whose contents are `bytes`. `owner` keeps
  /// them alive, and `name` is for messages.
  static absl::StatusOr<BlobReader> create(std::string name,
                                           absl::Span<const std::byte> bytes,
                                           std::shared_ptr<const void> owner);

  /// A read-only view of the record at `offset`, which shares `owner`.
  absl::StatusOr<Tensor> read(uint64_t offset, DType type, Shape shape) const;

private:
  BlobReader() = default;

  std::string name;
  absl::Span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

} // namespace mil

#endif // MIL_LIB_WEIGHTS_BLOBREADER_H
