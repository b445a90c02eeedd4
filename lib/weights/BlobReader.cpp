//===- BlobReader.cpp - Checked views into weight.bin ---------------------===//

#include "lib/weights/BlobReader.h"

#include "fmt/ranges.h"
#include "lib/support/GitLfs.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "lib/weights/BlobFormat.h"

#include <algorithm>
#include <cstring>

namespace mil {

absl::StatusOr<BlobReader>
BlobReader::create(std::string name, absl::Span<const std::byte> bytes,
                   std::shared_ptr<const void> owner) {
  if (absl::Status status = checkNotLfsPointer(
          {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
      !status.ok())
    return invalid("'{}': {}", name, messageOf(status));
  BlobHeader header;
  if (bytes.size() < sizeof header)
    return invalid("'{}' is truncated: it has {} bytes, and a weight file's "
                   "header alone takes {}",
                   name, bytes.size(), sizeof header);
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version != blobVersion)
    return invalid(
        "'{}' is not a weight file: its header does not have format version {}",
        name, blobVersion);

  BlobReader reader;
  reader.name = std::move(name);
  reader.bytes = bytes;
  reader.owner = std::move(owner);
  return reader;
}

absl::StatusOr<Tensor> BlobReader::read(uint64_t offset, DType type,
                                        Shape shape) const {
  auto fault = [&](const std::string &what) {
    return invalid("'{}' at offset {}: {}", name, offset, what);
  };
  auto expected = [&] {
    return fmt::format("tensor<{}, [{}]>", nameOf(type),
                       fmt::join(shape, ", "));
  };

  std::optional<int64_t> count = checkedElementCount(shape);
  if (!count)
    return fault(
        fmt::format("the size of {} is unknown or overflows", expected()));

  BlobRecord record;
  if (offset > bytes.size() - sizeof record)
    return fault(fmt::format("the file ends at byte {}; it is truncated, or "
                             "belongs to another model",
                             bytes.size()));
  std::memcpy(&record, bytes.data() + offset, sizeof record);
  if (offset < sizeof(BlobHeader) || record.sentinel != blobSentinel)
    return fault("no record starts here; the file is damaged, or belongs to "
                 "another model");

  std::optional<DType> stored = fromBlobCode(record.typeCode);
  if (!stored)
    return fault(
        fmt::format("the record has the unknown element type {}; expected {}",
                    record.typeCode, nameOf(type)));
  if (*stored != type)
    return fault(fmt::format("the record holds {}; expected {}",
                             nameOf(*stored), nameOf(type)));

  auto size = static_cast<uint64_t>(byteSize(type, *count));
  if (record.byteSize != size)
    return fault(fmt::format("the record holds {} bytes; expected {} for {}",
                             record.byteSize, size, expected()));
  uint64_t padding = paddingBitsOf(type, *count);
  // Some writers leave the padding at 0 whatever it is.
  if (bitWidth(type) < 8 && record.paddingBits != 0 &&
      record.paddingBits != padding)
    return fault(
        fmt::format("the record has {} bits of padding; expected {} for {}",
                    record.paddingBits, padding, expected()));

  if (record.dataOffset < offset + sizeof record)
    return fault(fmt::format(
        "the record's data starts at byte {}; expected it after the record",
        record.dataOffset));
  if (record.dataOffset > bytes.size() ||
      size > bytes.size() - record.dataOffset)
    return fault(fmt::format(
        "the record has {} bytes of data from byte {}, but the file ends at "
        "byte {}; it is truncated",
        size, record.dataOffset, bytes.size()));

  const std::byte *data = bytes.data() + record.dataOffset;
  Tensor view = Tensor::view(type, std::move(shape), data, owner);
  bool aligned =
      reinterpret_cast<uintptr_t>(data) % std::max(bitWidth(type) / 8, 1) == 0;
  return aligned ? view : view.clone();
}

} // namespace mil
