//===- LoadWeights.h - Packs a function's weights -------------------------===//

#ifndef MIL_LIB_JIT_LOADWEIGHTS_H
#define MIL_LIB_JIT_LOADWEIGHTS_H

#include "lib/runtime/ThreadPool.h"
#include "passes/codegen/Codegen.h"

namespace mil {

/// Adds `compiled.weights` to the plan's constants. Each weight's pages are
/// released once it is packed, so that it is resident only once.
mlir::LogicalResult loadWeights(codegen::CompiledFunction &compiled,
                                ThreadPool &pool, mlir::Location loc);

} // namespace mil

#endif // MIL_LIB_JIT_LOADWEIGHTS_H
