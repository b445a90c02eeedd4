//===- Attention.h - Merging attention ------------------------------------===//
//
// Attention is recognised once: one matcher reads every spelling into one
// description, and one emitter for each layout writes it out.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_ATTENTION_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_ATTENTION_H

#include "passes/transforms/Cost.h"

namespace mil {

struct MergeOptions {
  /// Writes `fused_attention`, and gives up guards against fp16 overflow. The
  /// result is for lowering in fp32 only: it is not a MIL program.
  bool forCodegen = false;
  /// Leaves out the `quantize` and `dequantize` of scores and weights.
  bool dropsQuantization = false;
  /// If given, each layer gets the first form that costs less than it does now,
  /// or stays as it is.
  std::optional<Accounting> accounting;
};

/// Rewrites each attention layer, however it is spelled, as one attention.
mlir::LogicalResult mergeAttention(mlir::func::FuncOp function,
                                   const MergeOptions &options = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_ATTENTION_H
