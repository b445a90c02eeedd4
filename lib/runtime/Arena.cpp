//===- Arena.cpp - Memory for the values inside a call --------------------===//

#include "lib/runtime/Arena.h"

#include "lib/runtime/Pages.h"

#include <algorithm>

namespace mil::runtime {

static size_t wholeLines(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + 63) / 64 * 64;
}

std::byte *Arena::allocate(size_t bytes) {
  bytes = wholeLines(bytes);
  auto gap = std::ranges::find_if(
      gaps, [&](const Gap &gap) { return gap.bytes >= bytes; });
  if (gap == gaps.end()) {
    size_t regionBytes = std::max(nextRegionBytes, bytes);
    std::shared_ptr<std::byte> region = allocatePages(regionBytes);
    if (!region)
      return nullptr;
    nextRegionBytes *= 2;
    regions.push_back(region);
    free(region.get(), regionBytes);
    return allocate(bytes);
  }
  std::byte *start = gap->start;
  gap->start += bytes;
  gap->bytes -= bytes;
  if (gap->bytes == 0)
    gaps.erase(gap);
  return start;
}

void Arena::free(std::byte *start, size_t bytes) {
  bytes = wholeLines(bytes);
  auto next = std::ranges::lower_bound(gaps, start, {}, &Gap::start);
  if (next != gaps.end() && start + bytes == next->start) {
    bytes += next->bytes;
    next = gaps.erase(next);
  }
  if (next != gaps.begin() && next[-1].start + next[-1].bytes == start)
    next[-1].bytes += bytes;
  else
    gaps.insert(next, {start, bytes});
}

} // namespace mil::runtime
