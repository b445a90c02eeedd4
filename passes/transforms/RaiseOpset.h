//===- RaiseOpset.h - Moves a model to a later opset ----------------------===//

#ifndef MIL_PASSES_TRANSFORMS_RAISEOPSET_H
#define MIL_PASSES_TRANSFORMS_RAISEOPSET_H

#include "dialect/Ops.h"

namespace mil {

/// Raises the program to ios18, which Core ML needs for `what`, such as
/// `several functions`, and says so. Fails if it cannot.
mlir::LogicalResult requireIos18(mlir::ModuleOp program, llvm::StringRef what);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_RAISEOPSET_H
