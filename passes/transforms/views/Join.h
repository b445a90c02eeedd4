//===- Join.h - Putting views side by side --------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_VIEWS_JOIN_H
#define MIL_PASSES_TRANSFORMS_VIEWS_JOIN_H

#include "passes/transforms/views/View.h"

namespace mil {

/// The views, concatenated along `axis`, as one view of a source that they all
/// come from. With `mayCopy`, views that have none become a `Concatenation`.
std::optional<View> join(llvm::ArrayRef<View> views, int64_t axis,
                         bool mayCopy);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_VIEWS_JOIN_H
