//===- Rescale.h - Scales values by powers of two -------------------------===//
//
// A power of two changes only the exponent of a number, so the results stay the
// same unless a scaled number becomes subnormal. Callers check that on samples.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_RESCALE_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_RESCALE_H

#include "passes/numerics/Ranges.h"
#include "passes/transforms/stabilize/Widen.h"

namespace mil {

/// Divides each connected group of the values that are too large by one power
/// of two, if every op that makes or reads them can undo or carry the factor.
/// Takes those groups out of `large`, and keeps all values valid.
mlir::FailureOr<Changes> rescale(mlir::func::FuncOp function, ValueSet &large,
                                 const RangeMap &ranges);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_RESCALE_H
