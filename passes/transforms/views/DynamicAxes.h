//===- DynamicAxes.h - What a reshape does to dynamic axes ----------------===//

#ifndef MIL_PASSES_TRANSFORMS_VIEWS_DYNAMICAXES_H
#define MIL_PASSES_TRANSFORMS_VIEWS_DYNAMICAXES_H

#include "dialect/Ops.h"

namespace mil {

/// Whether a reshape certainly gives each dynamic axis the extent of the
/// operand's dynamic axis of the same number. Both must have equally many, and
/// equally many static elements. Types alone cannot tell: `[?, ?, 8]` to
/// `[?, ?, 2, 4]` may trade elements between the first two axes.
bool keepsDynamicAxes(mlir::Operation *reshape);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_VIEWS_DYNAMICAXES_H
