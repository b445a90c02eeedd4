//===- RepairCommand.h - The command that repairs a drift -----------------===//

#ifndef MIL_TOOLS_MIL_RUN_REPAIRCOMMAND_H
#define MIL_TOOLS_MIL_RUN_REPAIRCOMMAND_H

#include "tools/mil-run/Flags.h"

namespace mil {

/// A call of mil-opt on the model and the samples that the flags name. Words in
/// capitals stand for what they do not.
std::string spellRepair(const Flags &flags);

} // namespace mil

#endif // MIL_TOOLS_MIL_RUN_REPAIRCOMMAND_H
