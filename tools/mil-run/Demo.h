//===- Demo.h - A run that needs no model ---------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_DEMO_H
#define MIL_TOOLS_MIL_RUN_DEMO_H

#include "tools/mil-run/Flags.h"

namespace mil {

/// Optimizes the built-in model, runs it as `flags` say, and compares it with
/// the original. Says whether the two agree.
absl::StatusOr<bool> runDemo(Flags flags);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_DEMO_H
