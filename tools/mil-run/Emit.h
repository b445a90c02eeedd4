//===- Emit.h - Prints a model's kernels ----------------------------------===//

#ifndef MIL_TOOLS_MIL_RUN_EMIT_H
#define MIL_TOOLS_MIL_RUN_EMIT_H

#include "tools/mil-run/Flags.h"

namespace mil {

/// Does `--emit` for each program of each model.
absl::Status printKernels(const Flags &flags);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_EMIT_H
