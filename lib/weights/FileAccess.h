//===- FileAccess.h - Mapping and writing parts of files ------------------===//
//
// `name` is the file's name for messages.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_WEIGHTS_FILEACCESS_H
#define MIL_LIB_WEIGHTS_FILEACCESS_H

#include "absl/status/statusor.h"
#include "absl/types/span.h"

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace mil {

/// `cannot <action> '<name>': <errno's text>`
absl::Status systemError(std::string_view action, std::string_view name);

absl::Status writeAt(int descriptor, std::string_view name, uint64_t offset,
                     const void *data, uint64_t size);

/// `offset`, rounded up to a multiple of `alignment`.
inline uint64_t alignOffset(uint64_t offset, uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

uint64_t pageSize();

/// `$TMPDIR`, or else `/tmp`.
std::filesystem::path temporaryFolder();

/// A read-only range of a file, which outlives the descriptor.
class Mapping {
public:
  /// `offset` is a multiple of the page size, and `size` is not 0.
  static absl::StatusOr<std::shared_ptr<Mapping>>
  create(int descriptor, std::string_view name, uint64_t offset, uint64_t size);
  ~Mapping();
  Mapping(const Mapping &) = delete;
  Mapping &operator=(const Mapping &) = delete;

  absl::Span<const std::byte> bytes() const { return {start, size}; }

  bool contains(absl::Span<const std::byte> range) const;
  /// Drops the resident pages of `range`, if it lies within this mapping.
  void release(absl::Span<const std::byte> range) const;

private:
  Mapping(std::byte *start, size_t size) : start(start), size(size) {}

  std::byte *start;
  size_t size;
};

} // namespace mil

#endif // MIL_LIB_WEIGHTS_FILEACCESS_H
