//===- Flops.h - The arithmetic that an op takes --------------------------===//
//
// Counts are doubles, which cannot overflow on any extents that a model
// declares. They are 0 where an extent that they need is unknown.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_ANALYSIS_FLOPS_H
#define MIL_PASSES_ANALYSIS_FLOPS_H

#include "dialect/Ops.h"

namespace mil {

/// The elements of a tensor or a state; 0 for other values.
double elementCountOf(mlir::Value value);

/// Two for each multiply-add of a matrix product, convolution, attention or
/// recurrent op; 0 for other ops.
double productFlops(mlir::Operation *op);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_FLOPS_H
