//===- Stabilize.h - Repairs what breaks in fp16 --------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_STABILIZE_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_STABILIZE_H

#include "passes/numerics/Drift.h"
#include "passes/numerics/Samples.h"
#include "passes/transforms/stabilize/Changes.h"

namespace mil {

/// Runs the function as it now is. Gives its drift, or nothing if that is of no
/// more interest.
using Measure = llvm::function_ref<mlir::FailureOr<std::optional<Drift>>()>;

/// Gives the error of a changed copy of the function, much sooner than a drift.
using TryOut = llvm::function_ref<mlir::FailureOr<double>(mlir::func::FuncOp)>;

/// Measures the function and repairs it in turns, with the cheapest means
/// first, until its outputs are finite and within the tolerance. If it cannot
/// get there, it reports an error at the op that is most to blame. With
/// `tryOut`, it moves fewer ops to fp32.
mlir::FailureOr<Changes> stabilize(mlir::func::FuncOp function, Measure measure,
                                   TryOut tryOut = nullptr);

/// The drift on the samples with these indices, which are read in turn.
mlir::FailureOr<Drift> measureDrift(const FunctionSamples &samples,
                                    llvm::ArrayRef<size_t> indices,
                                    double tolerance);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_STABILIZE_H
