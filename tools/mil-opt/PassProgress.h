//===- PassProgress.h - Shows how far a long pass has got -----------------===//

#ifndef MIL_TOOLS_MIL_OPT_PASSPROGRESS_H
#define MIL_TOOLS_MIL_OPT_PASSPROGRESS_H

#include "passes/numerics/Host.h"

namespace mil {

/// Keeps one line up to date on a terminal. Any other standard error, such as
/// a log, gets a line every half minute.
TaskProgress showPassProgress();

} // namespace mil

#endif // MIL_TOOLS_MIL_OPT_PASSPROGRESS_H
