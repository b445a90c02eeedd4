//===- Guards.h - Repairs for NaNs of any precision -----------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_GUARDS_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_GUARDS_H

#include "passes/numerics/Drift.h"
#include "passes/transforms/stabilize/Changes.h"

namespace mil {

/// Bounds the scores of attention whose rows are fully masked, and masks that
/// are computed with -inf, and gives an epsilon to ops that divide by zero.
/// Results that were finite stay as they were, to fp16's precision.
///
/// A NaN hides the faults behind it, so one failure has every op of its kind
/// repaired.
Changes addGuards(mlir::func::FuncOp function, const Drift &drift);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_GUARDS_H
