//===- Pages.cpp - Large blocks of memory, on huge pages ------------------===//

#include "lib/runtime/Pages.h"

#include <cstdint>
#include <sys/mman.h>

namespace mil::runtime {

std::shared_ptr<std::byte> allocatePages(size_t bytes) {
  constexpr size_t hugePage = size_t{2} << 20;
  // A small block would waste most of a huge page.
  bool isHuge = bytes >= hugePage;
  size_t mapped = bytes + (isHuge ? 2 * hugePage : 1);
  void *start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    return nullptr;
#ifdef MADV_HUGEPAGE
  if (isHuge)
    madvise(start, mapped, MADV_HUGEPAGE);
#endif
  size_t padding = isHuge ? -reinterpret_cast<uintptr_t>(start) % hugePage : 0;
  return {static_cast<std::byte *>(start) + padding,
          [start, mapped](std::byte *) { munmap(start, mapped); }};
}

} // namespace mil::runtime
