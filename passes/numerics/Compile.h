//===- Compile.h - Compiles a function for a pass -------------------------===//

#ifndef MIL_PASSES_NUMERICS_COMPILE_H
#define MIL_PASSES_NUMERICS_COMPILE_H

#include "lib/execution/Executable.h"

namespace mil {

/// With the host's compiler, or with the reference evaluator if there is none
/// or it refuses the function. Unlike a `Runner`, it updates states in place.
mlir::FailureOr<std::unique_ptr<Executable>>
compileOnHost(mlir::func::FuncOp function, Precision precision);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_COMPILE_H
