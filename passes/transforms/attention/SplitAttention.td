//===- SplitAttention.td - Attention in tiles ----------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def SplitAttentionPass : Pass<"mil-split-attention", "::mlir::ModuleOp"> {
  let summary = "Split attention by heads, queries and keys";
  let description = [{
    Takes attention in any layout that `--mil-merge-attention` reads, and writes
    it in tiles. Sizes are upper bounds, so the last tile may be shorter. With
    no size at all, each head is a tile. Heads that share a key head are not
    mixed with part of another such group.

    Tiles of keys have an exact combined softmax, which gives a wholly masked
    tile the weight 0. A dynamic axis is left whole, with a warning. A dynamic
    batch gets `matmul` in place of `einsum`, also with a warning: coremltools
    refuses an `einsum` unless it sees that its operands' batches are equal.

    `max-score-bytes` takes fewer heads first, then fewer queries, then fewer
    keys. It leaves alone an attention whose scores already fit.
  }];
  let options = [
    Option<"heads", "heads", "int64_t", "0", "Heads in each group">,
    Option<"queryTile", "query-tile", "int64_t", "0", "Queries in each tile">,
    Option<"keyTile", "key-tile", "int64_t", "0", "Keys in each tile">,
    Option<"maxScoreBytes", "max-score-bytes", "int64_t", "0",
           "Pick tiles so that no tensor of scores is larger than this">,
    Option<"layout", "layout", "std::string", "",
           "matmul, or einsum for the per-head (B, C, 1, S) form; by default "
           "matmul, except that a per-head einsum stays one">,
  ];
}
