//===- Verification.h - The flags of --mil-verify-numerics ----------------===//

#ifndef MIL_TOOLS_MIL_OPT_VERIFICATION_H
#define MIL_TOOLS_MIL_OPT_VERIFICATION_H

#include "mlir/Pass/PassManager.h"

namespace mil {

/// Makes `passes` check its results by running them, if the flags ask for it.
mlir::LogicalResult addVerification(mlir::PassManager &passes);

} // namespace mil

#endif // MIL_TOOLS_MIL_OPT_VERIFICATION_H
