//===- Widen.h - Keeps chosen values in fp32 ------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_WIDEN_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_WIDEN_H

#include "passes/transforms/stabilize/Changes.h"
#include "llvm/ADT/SetVector.h"

namespace mil {

using ValueSet = llvm::SetVector<mlir::Value>;

/// Moves the ops that make or read these fp16 values to fp32, with casts where
/// they meet the others. The interface, states and loop variables keep their
/// types, and compressed weights stay so where the opset allows. Fails if it
/// needs a weight that cannot be read.
mlir::FailureOr<Changes> keepInFp32(mlir::func::FuncOp function,
                                    const ValueSet &values);

/// Moves every op and output to fp32, so that only states are rounded. Gives
/// false, and changes nothing, for a function that it cannot do that to.
mlir::FailureOr<bool> widenAll(mlir::func::FuncOp function);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_WIDEN_H
