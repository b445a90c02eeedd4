//===- FileAccess.cpp - Mapping and writing parts of files ----------------===//

#include "lib/weights/FileAccess.h"

#include "lib/support/Status.h"

#include <cerrno>
#include <cstdlib>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

namespace mil {

absl::Status systemError(std::string_view action, std::string_view name) {
  std::string reason = std::generic_category().message(errno);
  return invalid("cannot {} '{}': {}", action, name, reason);
}

absl::Status writeAt(int descriptor, std::string_view name, uint64_t offset,
                     const void *data, uint64_t size) {
  for (uint64_t done = 0; done < size;) {
    ssize_t written = pwrite(descriptor, static_cast<const char *>(data) + done,
                             size - done, static_cast<off_t>(offset + done));
    if (written >= 0)
      done += written;
    else if (errno != EINTR)
      return systemError("write", name);
  }
  return absl::OkStatus();
}

uint64_t pageSize() { return sysconf(_SC_PAGESIZE); }

std::filesystem::path temporaryFolder() {
  const char *chosen = std::getenv("TMPDIR");
  return chosen && *chosen ? chosen : "/tmp";
}

absl::StatusOr<std::shared_ptr<Mapping>> Mapping::create(int descriptor,
                                                         std::string_view name,
                                                         uint64_t offset,
                                                         uint64_t size) {
  void *start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor,
                     static_cast<off_t>(offset));
  if (start == MAP_FAILED)
    return systemError("map", name);
  return std::shared_ptr<Mapping>(
      new Mapping(static_cast<std::byte *>(start), size));
}

Mapping::~Mapping() { munmap(start, size); }

bool Mapping::contains(absl::Span<const std::byte> range) const {
  uintptr_t offset = reinterpret_cast<uintptr_t>(range.data()) -
                     reinterpret_cast<uintptr_t>(start);
  return offset < size && range.size() <= size - offset;
}

void Mapping::release(absl::Span<const std::byte> range) const {
  if (!contains(range))
    return;
  uint64_t offset = range.data() - start;
  // Pages shared with a neighbour go too; touching them reads them in again.
  uint64_t slack = offset % pageSize();
  madvise(start + offset - slack, range.size() + slack, MADV_DONTNEED);
}

} // namespace mil
