//===- Folds.h - The parts of --mil-fold-into-products in other files -----===//

#ifndef MIL_PASSES_TRANSFORMS_PRODUCTS_FOLDS_H
#define MIL_PASSES_TRANSFORMS_PRODUCTS_FOLDS_H

#include "dialect/Ops.h"

namespace mil {

// Each returns whether it changed anything.

/// Moves a norm's scale and shift, or any factors on channels, into the dense
/// products that are their only users.
mlir::FailureOr<bool> foldNormsForward(mlir::ModuleOp program);

/// Drops the biases that are zero, and those of attention's keys. Moves those
/// of its values into the projection that follows.
mlir::FailureOr<bool> foldBiases(mlir::ModuleOp program);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PRODUCTS_FOLDS_H
