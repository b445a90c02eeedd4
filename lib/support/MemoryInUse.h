//===- MemoryInUse.h - The bytes that tensors hold ------------------------===//

#ifndef MIL_LIB_SUPPORT_MEMORYINUSE_H
#define MIL_LIB_SUPPORT_MEMORYINUSE_H

#include <atomic>
#include <cstdint>

namespace mil {

/// The bytes of all tensors that own their elements. Mapped files are not
/// counted, as the system can drop their pages.
inline std::atomic<int64_t> &bytesInUse() {
  static std::atomic<int64_t> bytes = 0;
  return bytes;
}

} // namespace mil

#endif // MIL_LIB_SUPPORT_MEMORYINUSE_H
