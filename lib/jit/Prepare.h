//===- Prepare.h - A function, ready for the code generator ---------------===//

#ifndef MIL_LIB_JIT_PREPARE_H
#define MIL_LIB_JIT_PREPARE_H

#include "lib/execution/Executable.h"

namespace mil {

/// A module that holds a simplified copy of `function`, lowered to linalg.
mlir::FailureOr<mlir::OwningOpRef<mlir::ModuleOp>>
prepareForCodegen(mlir::func::FuncOp function, Precision precision);

} // namespace mil

#endif // MIL_LIB_JIT_PREPARE_H
