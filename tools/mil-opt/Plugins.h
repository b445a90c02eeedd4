//===- Plugins.h - Passes from shared libraries ---------------------------===//

#ifndef MIL_TOOLS_MIL_OPT_PLUGINS_H
#define MIL_TOOLS_MIL_OPT_PLUGINS_H

#include "llvm/Support/LogicalResult.h"

namespace mil {

/// Loads each library that `--load-pass-plugin` names. Call it before the
/// passes become flags, so that those of a plugin do too.
llvm::LogicalResult loadPassPlugins(int argc, char **argv);

} // namespace mil

#endif // MIL_TOOLS_MIL_OPT_PLUGINS_H
