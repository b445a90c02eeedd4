//===- Flops.h - The arithmetic that an op takes --------------------------===//
//
// Counts are doubles, which cannot overflow on any extents that a model
// declares. An extent that is not known counts as `unknown`, by default 0.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_ANALYSIS_FLOPS_H
#define MIL_PASSES_ANALYSIS_FLOPS_H

#include "dialect/Ops.h"

namespace mil {

/// The elements of a tensor or a state; 0 for other values.
double elementCountOf(mlir::Value value, double unknown = 0);

/// Two for each multiply-add of a matrix product, convolution, attention or
/// recurrent op; 0 for other ops.
double productFlops(mlir::Operation *op, double unknown = 0);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_FLOPS_H
