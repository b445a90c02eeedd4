//===- LoadWeights.h - Packs a function's weights -------------------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_LOADWEIGHTS_H
#define MIL_PASSES_CODEGEN_PLAN_LOADWEIGHTS_H

#include "lib/runtime/ThreadPool.h"
#include "passes/codegen/plan/CompiledFunction.h"

namespace mil::codegen {

/// Adds `compiled.weights` to the plan's constants. Each weight's pages are
/// released once it is packed, so that it is resident only once.
mlir::LogicalResult loadWeights(CompiledFunction &compiled,
                                runtime::ThreadPool &pool, mlir::Location loc);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_LOADWEIGHTS_H
