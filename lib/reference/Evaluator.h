//===- Evaluator.h - The definition of each op, in plain loops ------------===//
//
// Folds constants, checks rewrites and checks the JIT. It is never the JIT's
// fallback.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_REFERENCE_EVALUATOR_H
#define MIL_LIB_REFERENCE_EVALUATOR_H

#include "lib/execution/Executable.h"

namespace mil {

/// Sees each op with a tensor result after it ran, with null for other values.
/// Tensors declared fp16 may be held as fp32.
using Observer =
    std::function<void(mlir::Operation *op, llvm::ArrayRef<Tensor> operands,
                       llvm::ArrayRef<Tensor> results)>;

mlir::FailureOr<std::unique_ptr<Executable>>
compileReference(mlir::func::FuncOp function, Precision precision,
                 Observer observer = nullptr);

/// Runs one op that has no regions, state or lists on a tensor for each
/// operand. Under `Fp16` the results have their declared types; else fp16 may
/// be fp32.
mlir::FailureOr<std::vector<Tensor>> evaluateOp(mlir::Operation *op,
                                                llvm::ArrayRef<Tensor> operands,
                                                Precision precision);

/// The dense value, in its declared type, of a `const` or a `constexpr_*`
/// chain.
mlir::FailureOr<Tensor> evaluateConstant(mlir::Value value);

} // namespace mil

#endif // MIL_LIB_REFERENCE_EVALUATOR_H
