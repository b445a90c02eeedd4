//===- Functions.h - Elementary functions as vector code ------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_FUNCTIONS_H
#define MIL_PASSES_CODEGEN_KERNELS_FUNCTIONS_H

#include "passes/codegen/kernels/Emitter.h"

namespace mil::codegen {

/// Emits a `math` op on fp32 for which upstream has no expansion, or one that
/// is slow or loses accuracy. Gives null for any other op.
Val emitFunction(mlir::Operation *op, llvm::ArrayRef<Val> operands);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_FUNCTIONS_H
