//===- Exhaustion.h - Running out of memory or stack ----------------------===//

#ifndef MIL_TOOLS_COMMON_EXHAUSTION_H
#define MIL_TOOLS_COMMON_EXHAUSTION_H

#include <string_view>

namespace mil {

/// From now on, the process ends with a message and exit code 1 when memory,
/// threads or the main thread's stack run out. Call it after `llvm::InitLLVM`,
/// whose stack trace remains for every other crash.
void exitOnExhaustion(std::string_view toolName);

} // namespace mil

#endif // MIL_TOOLS_COMMON_EXHAUSTION_H
