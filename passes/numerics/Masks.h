//===- Masks.h - What masks a softmax with -inf ---------------------------===//

#ifndef MIL_PASSES_NUMERICS_MASKS_H
#define MIL_PASSES_NUMERICS_MASKS_H

#include "passes/numerics/Ranges.h"

namespace mil {

/// Masks as well as -inf does, and leaves fp16 room for the scores.
constexpr double finiteMask = -40000;

/// Where a number that is -inf in fp16 starts on its way to a softmax.
struct MaskSource {
  /// A use of a constant, or of a value whose range shows such a number.
  mlir::OpOperand *use;
  /// Whether the model holds -inf itself, and not just a very low number.
  bool isInfinite;
  /// Whether nothing but softmaxes would see `finiteMask` in its place.
  bool isReplaceable;
};

/// Whether the value of this use goes nowhere but into the scores of a softmax,
/// as a mask or a bias does.
bool onlyMasks(mlir::OpOperand &use);

/// Empty unless `op` is a `softmax` or a fused attention.
llvm::SmallVector<MaskSource> findMaskSources(mlir::Operation *op,
                                              const RangeMap &ranges);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_MASKS_H
