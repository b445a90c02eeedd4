//===- BlobWriter.cpp - Streamed writes of weight.bin ---------------------===//

#include "lib/weights/BlobWriter.h"

#include "lib/support/Interrupt.h"
#include "lib/support/Status.h"
#include "lib/weights/BlobFormat.h"
#include "lib/weights/FileAccess.h"

#include <fcntl.h>
#include <unistd.h>

namespace mil {

absl::StatusOr<std::unique_ptr<BlobWriter>>
BlobWriter::create(const std::filesystem::path &path) {
  int descriptor =
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0)
    return systemError("create", path.native());
  return std::unique_ptr<BlobWriter>(new BlobWriter(descriptor, path.string()));
}

BlobWriter::BlobWriter(int descriptor, std::string name)
    : descriptor(descriptor), name(std::move(name)), end(sizeof(BlobHeader)) {}

BlobWriter::~BlobWriter() {
  if (descriptor >= 0)
    close(descriptor);
}

absl::Status BlobWriter::write(uint64_t offset, const void *data,
                               uint64_t size) {
  return writeAt(descriptor, name, offset, data, size);
}

absl::StatusOr<uint64_t> BlobWriter::append(const Tensor &tensor) {
  std::optional<uint32_t> code = toBlobCode(tensor.dtype());
  if (!code)
    return invalid("a weight file cannot hold {} elements",
                   nameOf(tensor.dtype()));

  if (isInterrupted())
    return absl::CancelledError(interruptedMessage);

  // The gap before the record is never written, so it reads as zeros.
  uint64_t offset = alignOffset(end, blobAlignment);
  BlobRecord record{.typeCode = *code,
                    .byteSize = static_cast<uint64_t>(tensor.byteSize()),
                    .dataOffset = offset + sizeof(BlobRecord),
                    .paddingBits =
                        paddingBitsOf(tensor.dtype(), tensor.size())};
  MIL_RETURN_IF_ERROR(write(offset, &record, sizeof record));
  MIL_RETURN_IF_ERROR(
      write(record.dataOffset, tensor.bytes(), record.byteSize));
  end = record.dataOffset + record.byteSize;
  ++count;
  return offset;
}

absl::Status BlobWriter::finish() {
  BlobHeader header{.count = count};
  MIL_RETURN_IF_ERROR(write(0, &header, sizeof header));
  // Some file systems report a full disk only here.
  if (close(std::exchange(descriptor, -1)) != 0)
    return systemError("write", name);
  return absl::OkStatus();
}

} // namespace mil
