//===- Session.h - One invocation of mil-run ------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_SESSION_H
#define MIL_TOOLS_MIL_RUN_SESSION_H

#include "tools/mil-run/Flags.h"

#include <chrono>

namespace mil {

/// Does all that the flags ask for, and says whether its checks passed. `start`
/// is when the process began.
absl::StatusOr<bool> runSession(const Flags &flags,
                                std::chrono::steady_clock::time_point start);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_SESSION_H
