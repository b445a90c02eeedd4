//===- Repeats.h - Ops that lay parts of one value side by side -----------===//

#ifndef MIL_PASSES_TRANSFORMS_VIEWS_REPEATS_H
#define MIL_PASSES_TRANSFORMS_VIEWS_REPEATS_H

#include "passes/transforms/views/View.h"

namespace mil {

/// What `concat` makes of `parts`, as a view of a value that they all come
/// from.
std::optional<View> viewOfConcat(mlir::ValueRange parts, int64_t axis,
                                 bool interleaves);

/// The view past each `tile`, and each `concat`, `stack` or `gather` that
/// repeats elements as a `tile` could.
View pastRepeats(const View &view);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_VIEWS_REPEATS_H
