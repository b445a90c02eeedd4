//===- NearestWeight.h - Tells which layer an op is in --------------------===//

#ifndef MIL_PASSES_ANALYSIS_NEARESTWEIGHT_H
#define MIL_PASSES_ANALYSIS_NEARESTWEIGHT_H

#include "dialect/Ops.h"

namespace mil {

/// The name of the weight that is the fewest ops away, or empty if none is
/// near. Converters number their values, but weights keep their authors' names.
llvm::StringRef nearestWeight(mlir::Operation *op);

/// ` near 'fc1_weight'`, or nothing for an empty name.
std::string spellNear(llvm::StringRef weight);
/// `add 'var_588' near 'fc1_weight'`
std::string describeWithWeight(mlir::Operation *op);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_NEARESTWEIGHT_H
