//===- SplitAttention.h - Splitting attention into tiles ------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_SPLITATTENTION_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_SPLITATTENTION_H

#include "passes/transforms/attention/Description.h"

namespace mil {

/// The options of `--mil-split-attention`; 0 is no limit.
struct AttentionTiling {
  int64_t heads = 0;
  int64_t queryTile = 0;
  int64_t keyTile = 0;
  int64_t maxScoreBytes = 0;
  /// `Matmul` or `Einsum`. Without one, a per-head einsum stays an einsum.
  std::optional<AttentionLayout> layout;
};

mlir::LogicalResult splitAttention(mlir::func::FuncOp function,
                                   const AttentionTiling &options);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_SPLITATTENTION_H
