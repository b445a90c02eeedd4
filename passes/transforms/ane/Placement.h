//===- Placement.h - Where a value's axes lie, channels first -------------===//

#ifndef MIL_PASSES_TRANSFORMS_ANE_PLACEMENT_H
#define MIL_PASSES_TRANSFORMS_ANE_PLACEMENT_H

#include "passes/transforms/views/View.h"

namespace mil {

/// For each axis of a tensor that is stored channels first, the axes of the
/// program's value that it holds. Axes of extent 1 may be missing.
using Placement = Groups;

/// How a 1x1 convolution takes `x`, whose last axis holds the features, or the
/// one before it if `x` is transposed.
Placement placementForConv(mlir::Value x, bool isTransposed = false);

/// The placement of the same data with its last two axes swapped.
Placement transposed(Placement placement, int64_t rank);

/// The placement in which `view` costs no transpose of its source, which is
/// stored channels first. Nothing if the view has lost the sequence axis, and
/// with it the reason for that layout.
std::optional<Placement> placementOf(const View &view);

/// The stored axes that hold just `axes`, if there are such in the same order.
std::optional<Extents> storedAxes(const Placement &placement,
                                  llvm::ArrayRef<int64_t> axes);

/// The placement of an operand that lacks the first `count` axes.
Placement withoutLeadingAxes(const Placement &placement, int64_t count);

Extents storedShape(const Placement &placement, llvm::ArrayRef<int64_t> shape);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ANE_PLACEMENT_H
