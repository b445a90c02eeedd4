//===- Spill.cpp - Tensors that wait on disk ------------------------------===//

#include "passes/transforms/compression/Spill.h"

#include "lib/support/Status.h"
#include "lib/weights/FileAccess.h"

#include <bit>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

namespace mil {

SpillFile::~SpillFile() {
  if (descriptor >= 0)
    close(descriptor);
}

absl::StatusOr<uint64_t> SpillFile::extend(uint64_t bytes) {
  if (descriptor < 0) {
    name = temporaryFolder() / "mil-samples-XXXXXX";
    descriptor = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0)
      return systemError("create", name);
    unlink(name.c_str());
  }
  uint64_t offset = alignOffset(end, pageSize());
  end = offset + bytes;
  if (ftruncate(descriptor, static_cast<off_t>(end)) != 0)
    return systemError("write", name);
  return offset;
}

absl::StatusOr<SpillFile::Record> SpillFile::write(const Tensor &tensor) {
  auto bytes = static_cast<uint64_t>(tensor.byteSize());
  std::vector<uint64_t> &free = spaces[std::bit_ceil(bytes)];
  if (free.empty()) {
    absl::StatusOr<uint64_t> offset = extend(std::bit_ceil(bytes));
    MIL_RETURN_IF_ERROR(offset.status());
    free.push_back(*offset);
  }
  Record record(new Place{tensor.dtype(), tensor.shape(), free.back(), bytes},
                [&free](const Place *place) {
                  free.push_back(place->offset);
                  delete place;
                });
  free.pop_back();
  MIL_RETURN_IF_ERROR(
      writeAt(descriptor, name, record->offset, tensor.bytes(), bytes));
  return record;
}

absl::StatusOr<Tensor> SpillFile::read(const Record &record) const {
  Tensor tensor(record->type, record->shape);
  for (uint64_t done = 0; done < record->bytes;) {
    ssize_t count =
        pread(descriptor, tensor.bytes() + done, record->bytes - done,
              static_cast<off_t>(record->offset + done));
    if (count > 0)
      done += count;
    else if (count == 0 || errno != EINTR)
      return systemError("read", name);
  }
  return tensor;
}

absl::StatusOr<SpillFile::Record> SpillFile::writeSparse(const Tensor &tensor) {
  auto bytes = static_cast<uint64_t>(tensor.byteSize());
  absl::StatusOr<uint64_t> offset = extend(bytes);
  MIL_RETURN_IF_ERROR(offset.status());
  const std::vector<std::byte> zeros(pageSize());
  for (uint64_t done = 0; done < bytes; done += zeros.size()) {
    uint64_t count = std::min<uint64_t>(zeros.size(), bytes - done);
    if (std::memcmp(tensor.bytes() + done, zeros.data(), count) != 0)
      MIL_RETURN_IF_ERROR(writeAt(descriptor, name, *offset + done,
                                  tensor.bytes() + done, count));
  }
  return std::make_shared<const Place>(
      Place{tensor.dtype(), tensor.shape(), *offset, bytes});
}

absl::StatusOr<Tensor> SpillFile::map(const Record &record,
                                      bool keepChanges) const {
  uint64_t bytes = record->bytes;
  if (bytes == 0)
    return read(record);
  // A write through the mapping to a full disk would be a signal.
  if (struct statvfs disk; fstatvfs(descriptor, &disk) == 0 &&
                           disk.f_blocks > 0 &&
                           disk.f_bavail * disk.f_frsize < 2 * bytes) {
    errno = ENOSPC;
    return systemError("write", name);
  }
  void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     keepChanges ? MAP_SHARED : MAP_PRIVATE, descriptor,
                     static_cast<off_t>(record->offset));
  if (start == MAP_FAILED)
    return systemError("map", name);
  // Reading ahead would only fill the cache with zeros.
  madvise(start, bytes, MADV_RANDOM);
  return Tensor::view(record->type, record->shape, start,
                      std::shared_ptr<void>(start, [bytes](void *mapped) {
                        munmap(mapped, bytes);
                      }));
}

} // namespace mil
