//===- DeadOps.h - Removal of ops that nothing needs ----------------------===//

#ifndef MIL_DIALECT_DEADOPS_H
#define MIL_DIALECT_DEADOPS_H

#include "mlir/IR/Operation.h"

namespace mil {

/// Erases the ops in a function or a program that have no use and no effect.
/// Returns whether there were any.
bool removeDeadOps(mlir::Operation *root);

} // namespace mil

#endif // MIL_DIALECT_DEADOPS_H
