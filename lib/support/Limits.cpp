//===- Limits.cpp - Bounds on what a model may ask for --------------------===//

#include "lib/support/Limits.h"

#include "lib/support/MemoryInUse.h"
#include "lib/support/Quotas.h"
#include "lib/support/Status.h"

#include <algorithm>
#include <unistd.h>

namespace mil {

/// Past the machine's memory, or our quota of it, the system would kill us with
/// no message.
static Limits defaultLimits() {
  Limits defaults;
  if (int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
      memory > 0)
    defaults.allocationBytes = std::min(defaults.allocationBytes, memory);
  if (std::optional<int64_t> quota = readQuotas().memoryBytes)
    defaults.allocationBytes = std::min(defaults.allocationBytes, *quota);
  return defaults;
}

Limits &limits() {
  static Limits current = defaultLimits();
  return current;
}

absl::Status checkNesting(int64_t depth) {
  if (depth <= limits().nesting)
    return absl::OkStatus();
  return invalid(
      "nesting is deeper than the limit of {}; --max-nesting raises it",
      limits().nesting);
}

absl::Status checkOpCount(int64_t count) {
  if (count <= limits().ops)
    return absl::OkStatus();
  return invalid(
      "the program has more ops than the limit of {}; --max-ops raises it",
      limits().ops);
}

bool fitsInMemory(int64_t bytes) {
  return bytes >= 0 && bytes <= limits().allocationBytes - bytesInUse();
}

absl::Status checkAllocation(std::string_view what, int64_t bytes) {
  if (fitsInMemory(bytes))
    return absl::OkStatus();
  if (bytes >= 0 && bytes <= limits().allocationBytes)
    return invalid("{} takes {} bytes, which with the {} in use is more than "
                   "the limit of {}; --max-allocation raises it",
                   what, bytes, bytesInUse().load(), limits().allocationBytes);
  return invalid("{} takes {} bytes, more than the limit of {}; "
                 "--max-allocation raises it",
                 what, static_cast<uint64_t>(bytes), limits().allocationBytes);
}

absl::Status checkLoopTrips(int64_t trips) {
  if (trips <= limits().loopTrips)
    return absl::OkStatus();
  return invalid("loops have made more trips than the limit of {}; "
                 "--max-loop-trips raises it",
                 limits().loopTrips);
}

std::optional<int64_t> checkedElementCount(absl::Span<const int64_t> shape) {
  // Leaves room to multiply by the 64 bits of the widest element.
  constexpr int64_t largest = int64_t{1} << 56;
  int64_t count = 1;
  bool empty = false;
  for (int64_t extent : shape) {
    if (extent == 0)
      empty = true;
    else if (extent < 0 || __builtin_mul_overflow(count, extent, &count) ||
             count > largest)
      return std::nullopt;
  }
  return empty ? 0 : count;
}

} // namespace mil
