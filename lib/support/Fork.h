//===- Fork.h - Telling that the process has forked -----------------------===//

#ifndef MIL_LIB_SUPPORT_FORK_H
#define MIL_LIB_SUPPORT_FORK_H

#include <cstdint>

namespace mil {

/// A number that is larger in a forked child than it was in the parent. The
/// child has none of the parent's other threads, and shares its open files.
uint32_t forkGeneration();

} // namespace mil

#endif // MIL_LIB_SUPPORT_FORK_H
