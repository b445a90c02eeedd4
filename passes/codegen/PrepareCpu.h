//===- PrepareCpu.h - A function, ready for the planner -------------------===//

#ifndef MIL_PASSES_CODEGEN_PREPARECPU_H
#define MIL_PASSES_CODEGEN_PREPARECPU_H

#include "lib/execution/Executable.h"

namespace mil {

/// A module that holds a simplified copy of `function`, lowered to linalg.
mlir::FailureOr<mlir::OwningOpRef<mlir::ModuleOp>>
prepareForCodegen(mlir::func::FuncOp function, Precision precision);

} // namespace mil

#endif // MIL_PASSES_CODEGEN_PREPARECPU_H
