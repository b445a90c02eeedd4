//===- MergeAttention.td - One attention for each layer ------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def MergeAttentionPass : Pass<"mil-merge-attention", "::mlir::func::FuncOp"> {
  let summary = "Write each attention layer as one attention";
  let description = [{
    Finds attention however it is spelled: with `matmul` or `einsum`, per head,
    in tiles of queries, with tiled values, or with a softmax that is spelled
    out over tiles of keys. The scale may be on the scores or on the operands.
    Masks may be added, or applied by a `select` of `-inf` or of at most -10,000.
    Key heads may be repeated by `tile`, `concat`, `stack` or `gather`.

    From ios18 each layer becomes one `scaled_dot_product_attention`. That op
    does not broadcast keys, so heads that share a key head fold into its query
    axis. Before ios18 each layer becomes one batched `matmul`, `softmax`,
    `matmul`. Inner values that have other uses stay.

    The fused op always divides by the root of the head size, and any other
    scale goes on the queries. Where that would enlarge fp16 queries, and so
    could overflow, the op is written in fp32 between casts. `--mil-optimize`
    leaves such a layer unfused.

    The fused op cannot round its scores or weights, so a layer that has
    `quantize` and `dequantize` there keeps them, in the batched form.

    Queries, keys and values whose dynamic batch or head extents follow from
    different inputs are first broadcast against each other, since one may be 1.
    That copies them; `--mil-fix-shapes` avoids it. Other dynamic extents that
    meet are taken to be equal, and running is an error if they are not. A
    `select` acts as an added mask, so it no longer hides a score of NaN or inf.
    One with a finite fill must be the layer's only mask, unless it is in fp32
    and below -1e30. A row that it blocks wholly keeps its equal weights.
  }];
  let options = [
    Option<"dropQuantization", "drop-quantization", "bool", "false",
           "Fuse layers whose scores or weights are quantized, and leave that "
           "rounding out, which changes results">
  ];
}
