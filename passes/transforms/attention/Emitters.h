//===- Emitters.h - Writing attention in each layout ----------------------===//
//
//
// Each emitter gives the attention's result, in the layout that the program had
// it in, or null if it cannot be written so.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_EMITTERS_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_EMITTERS_H

#include "passes/transforms/attention/Arrangement.h"
#include "passes/transforms/attention/Attention.h"

namespace mil {

/// One `scaled_dot_product_attention`, or `fused_attention`.
mlir::Value emitFused(Builder &builder, const Arrangement &arrangement,
                      const MergeOptions &options);

/// Beyond this a size is surely a mistake, and the program would be gigabytes.
constexpr int64_t mostTiles = 1 << 14;

/// The most that one tensor of scores holds along each axis; 0 is no limit.
/// An axis with a limit must be static.
struct TileSizes {
  int64_t heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
};

/// Tiles of `matmul`, `softmax`, `matmul` on (B, H, S, D), or of `einsum` on
/// (B, C, 1, S), which takes one head at a time.
mlir::Value emitTiles(Builder &builder, const Arrangement &arrangement,
                      AttentionLayout layout, TileSizes sizes);
/// The tiles that `emitTiles` would write.
Tiling tilingOf(const Arrangement &arrangement, TileSizes sizes);

/// coremltools refuses an `einsum` unless it sees that its operands' batches
/// are equal, and it loses track of a dynamic one at most ops.
bool einsumTakesBatch(const Arrangement &arrangement);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_EMITTERS_H
