//===- PinSqueezes.h - Keeps ranks as they are when types narrow ----------===//

#ifndef MIL_PASSES_TRANSFORMS_PINSQUEEZES_H
#define MIL_PASSES_TRANSFORMS_PINSQUEEZES_H

#include "dialect/Ops.h"

namespace mil {

/// A `squeeze` that keeps a flexible axis would drop it once its extent is
/// known to be 1. This makes each such op under `root` name only the axes that
/// it drops. Call it before anything narrows types.
void pinSqueezes(mlir::Operation *root);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PINSQUEEZES_H
