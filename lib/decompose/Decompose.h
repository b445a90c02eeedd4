//===- Decompose.h - Ops spelled out in simpler ops of MIL ----------------===//

#ifndef MIL_LIB_DECOMPOSE_DECOMPOSE_H
#define MIL_LIB_DECOMPOSE_DECOMPOSE_H

#include "dialect/Ops.h"

#include <vector>

namespace mil {

/// MIL's names for the ops that have a decomposition, sorted.
std::vector<llvm::StringRef> decomposableOps();

/// Spells out each op that `isWanted` and has a decomposition, those that other
/// decompositions build included. Results keep their names and types. An op on
/// an empty tensor, or with a parameter that cannot be read, stays.
void decompose(mlir::func::FuncOp function,
               llvm::function_ref<bool(mlir::Operation *)> isWanted);

} // namespace mil

#endif // MIL_LIB_DECOMPOSE_DECOMPOSE_H
