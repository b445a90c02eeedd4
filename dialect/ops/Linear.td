//===- Linear.td - Matrix products ------------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_LINEAR_TD
#define MIL_DIALECT_OPS_LINEAR_TD

include "dialect/ElementTypes.td"

def MIL_LinearOp : MIL_Op<"linear",
    [Data<"x", Numbers>, Data<"weight", Numbers, constant = 1>,
     Data<"bias", Numbers, optional = 1, constant = 1>], ["ios15", "ios17"]> {
  let summary = "Computes `x * transpose(weight) + bias`";
  let description = [{
    The result has the element type of `x`.

    - (C1) `x` is `[..., In]` and `weight` is `[Out, In]`.
    - (C2) `bias` is `[Out]`.
  }];
}

def MIL_MatmulOp : MIL_Op<"matmul",
    [Data<"x", Numbers>, Data<"y", Numbers>, Bool<"transpose_x", "false">,
     Bool<"transpose_y", "false">], ["ios15", "ios17"]> {
  let summary = "Batched matrix product";
  let description = [{
    Multiplies the matrices in the last two axes, after the flags have swapped
    those axes. A vector `x` is a row and a vector `y` a column, and the result
    lacks that axis.

    - (C1) Both have rank 1 or more, and 2 or more if transposed.
    - (C2) The contracted extents are equal.
    - (C3) The leading axes broadcast.
    - (C4) The element types are equal. From ios17 a constant may differ, and
      the other operand gives the result's type.
  }];
}

def MIL_EinsumOp : MIL_Op<"einsum", [Data<"values", Numbers, "T", variadic = 1>,
     Str<"equation">]> {
  let summary = "Matrix product across the channel axis";
  let description = [{
    Computes `nchw,nwhu->nchu` or `chw,whr->chr`.

    - (C1) `equation` is one of those two, under any letters.
    - (C2) There are two values, of the equation's rank.
    - (C3) Their extents of `w` are equal, and those of `n` and `h` broadcast.
  }];
}

def MIL_ScaledDotProductAttentionOp : MIL_Op<"scaled_dot_product_attention",
    [Data<"query", Floats, "T">, Data<"key", Floats, "T">,
     Data<"value", Floats, "T">,
     Data<"attn_mask", "fp16 fp32 bool", optional = 1>], ["ios18"]> {
  let summary = "Attention";
  let description = [{
    Computes `softmax(query * transpose(key) / sqrt(E) + mask) * value`. A float
    mask is added, and a boolean one lets through the keys where it is true.

    - (C1) `query` is `[B..., L, E]`, `key` is `[B..., S, E]` and `value` is
      `[B..., S, V]`, with at least one batch axis. Batch axes do not broadcast.
    - (C2) `attn_mask` broadcasts to `[B..., L, S]`.
  }];
}

def MIL_FusedAttentionOp : Op<MIL_Dialect, "fused_attention", [Pure]> {
  let summary = "Attention with any scale, for the code generator";
  let description = [{
    As `scaled_dot_product_attention`, with the scores multiplied by `scale`. It
    is not an op of MIL: `--mil-prepare-cpu` writes it, and no exporter takes it.

    - (C1) Those of `scaled_dot_product_attention` hold.
  }];
  let arguments = (ins AnyRankedTensor:$query, AnyRankedTensor:$key,
                       AnyRankedTensor:$value,
                       Optional<AnyRankedTensor>:$attn_mask, F64Attr:$scale);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    `(` operands `)` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif // MIL_DIALECT_OPS_LINEAR_TD
