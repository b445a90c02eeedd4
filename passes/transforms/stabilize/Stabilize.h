//===- Stabilize.h - Repairs what breaks in fp16 --------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_STABILIZE_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_STABILIZE_H

#include "passes/numerics/Drift.h"
#include "passes/transforms/stabilize/Changes.h"

namespace mil {

/// Measures the function on the samples and repairs it, with the cheapest means
/// first, until its outputs are finite and within the tolerance. Reports an
/// error if it cannot get there.
mlir::FailureOr<Changes> stabilize(mlir::func::FuncOp function,
                                   llvm::ArrayRef<Arguments> samples,
                                   const DriftOptions &options = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_STABILIZE_H
