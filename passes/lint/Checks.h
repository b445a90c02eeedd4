//===- Checks.h - The check of each rule ----------------------------------===//

#ifndef MIL_PASSES_LINT_CHECKS_H
#define MIL_PASSES_LINT_CHECKS_H

#include "passes/lint/Rules.h"

namespace mil::lint {

// Placement.cpp
Check checkFp32, checkDynamic, checkCache, checkRank, checkExtent, checkWide,
    checkWeights, checkNoPath, checkGated, checkKernel, checkDynamicConv,
    checkArgmax, checkLinearRank, checkPad, checkState, checkManyAttentions,
    checkEpsilon, checkConcat, checkGelu, checkDilation, checkFusedAttention,
    checkTopk;

// Results.cpp
Check checkMaskInfinity, checkAttentionMask, checkSoftplus, checkLogSumExp,
    checkLogSoftmax, checkExp, checkSquare, checkAccumulator, checkSlice;

// Speed.cpp
Check checkLastAxis, checkLayout, checkCopy, checkHeads, checkConv8x8,
    checkTile, checkStride, checkBlocks, checkScaledPalette;

constexpr int64_t longestArgmax = 2048;

inline int64_t longestSide(Chip chip) {
  return chip.generation >= 4 ? 65536 : 16384;
}

inline int64_t widestKernel(Chip chip) {
  return chip.generation == 1 ? 13 : 16;
}

/// Axes are N, C, H, W. A lower rank lacks the first, and rank 5 has D after C.
/// Negative if there is no such axis.
inline int64_t channelAxis(int64_t rank) {
  return std::min<int64_t>(rank - 3, 1);
}

/// The tensors that `op` computes as the model runs.
llvm::SmallVector<mlir::Value, 1> activationsOf(mlir::Operation *op);

} // namespace mil::lint

#endif // MIL_PASSES_LINT_CHECKS_H
