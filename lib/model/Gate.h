//===- Gate.h - What each save checks and says ----------------------------===//

#ifndef MIL_LIB_MODEL_GATE_H
#define MIL_LIB_MODEL_GATE_H

#include "lib/model/Files.h"
#include "lib/package/rules/Rules.h"

namespace mil {

/// None if a pass has taken a program out of MIL.
CoreMLFaults faultsOf(const Specification &model, mlir::Location loc);

/// Makes the repairs that `target` calls for. What the source had is kept, so
/// that its text comes back as it was, but a package gets every default.
void repairFor(const fs::path &target, const Specification &model,
               BrokenRules ofSource);

/// Runs Core ML's rules on a model that is about to become `target`. Breaking
/// one that the source kept is an error, and any other fault is a warning. With
/// a null `ofSource`, all are warnings.
mlir::LogicalResult checkRules(const Specification &model,
                               const BrokenRules *ofSource,
                               const fs::path &target, mlir::Location loc);

/// Warns of weights, and of parts of the description, that `target` will lack.
void warnOfLosses(const Specification &model, const fs::path &target,
                  mlir::Location loc);

} // namespace mil

#endif // MIL_LIB_MODEL_GATE_H
