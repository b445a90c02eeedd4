//===- PrepareCpu.h - A function, ready for the planner -------------------===//

#ifndef MIL_PASSES_CODEGEN_PREPARECPU_H
#define MIL_PASSES_CODEGEN_PREPARECPU_H

#include "lib/execution/Executable.h"

namespace mil::codegen {

/// Fuses attention and lowers to linalg, in place. Reads no weight.
mlir::LogicalResult prepareCpu(mlir::func::FuncOp function,
                               Precision precision);

/// The type that a prepared function had before; null for any other function.
mlir::FunctionType signatureOf(mlir::func::FuncOp function);

/// Checks all that the planner takes for granted of a prepared function.
mlir::LogicalResult verifyPrepared(mlir::func::FuncOp function);

/// The value of a pass's option `precision`; any other word is a diagnostic.
mlir::FailureOr<Precision> parsePrecision(mlir::MLIRContext *context,
                                          llvm::StringRef name);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PREPARECPU_H
