//===- RaiseOpset.h - Moves a model to a later opset ----------------------===//

#ifndef MIL_PASSES_TRANSFORMS_RAISEOPSET_H
#define MIL_PASSES_TRANSFORMS_RAISEOPSET_H

#include "dialect/Ops.h"

namespace mil {

/// Raises the program to `opset`, which Core ML needs for `what`, such as
/// `several functions`, and says so. Fails if it cannot.
mlir::LogicalResult requireOpset(mlir::ModuleOp program, Opset opset,
                                 llvm::StringRef what);
inline mlir::LogicalResult requireIos18(mlir::ModuleOp program,
                                        llvm::StringRef what) {
  return requireOpset(program, Opset::ios18, what);
}

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_RAISEOPSET_H
