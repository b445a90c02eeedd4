//===- ArgumentChecks.h - What to check before types are inferred ---------===//

#ifndef MIL_DIALECT_ARGUMENTCHECKS_H
#define MIL_DIALECT_ARGUMENTCHECKS_H

#include "dialect/Ops.h"

namespace mil {

/// Why `addArguments` cannot bind these names, or nothing if it can.
std::optional<std::string> findBindingFault(const OpSchema &schema,
                                            llvm::ArrayRef<Argument> arguments);

/// The part of `verifyAgainstSchema` that needs no results. After it,
/// `inferTypes` and `missingDefaults` are safe to call.
llvm::LogicalResult verifyOperands(MILOp op);

} // namespace mil

#endif // MIL_DIALECT_ARGUMENTCHECKS_H
