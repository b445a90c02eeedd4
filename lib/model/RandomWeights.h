//===- RandomWeights.h - Weights for a model that came without ------------===//

#ifndef MIL_LIB_MODEL_RANDOMWEIGHTS_H
#define MIL_LIB_MODEL_RANDOMWEIGHTS_H

#include "dialect/Ops.h"

namespace mil {

/// Gives seeded random values to each weight whose file is absent, or a Git LFS
/// pointer, scaled for the weight's role so that activations stay near 1.
/// Weights that are present stay, and those that were shared remain so.
mlir::LogicalResult fillRandomWeights(mlir::ModuleOp program,
                                      uint64_t seed = 0);

} // namespace mil

#endif // MIL_LIB_MODEL_RANDOMWEIGHTS_H
