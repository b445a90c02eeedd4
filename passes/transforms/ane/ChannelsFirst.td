include "mlir/Pass/PassBase.td"

def ChannelsFirstPass : Pass<"mil-channels-first", "::mlir::ModuleOp"> {
  let summary = "Move a transformer to the (B, C, 1, S) layout";
  let description = [{
    Each `linear`, each `conv` of width 1 along one axis, and each `matmul` by a
    constant matrix or by one for each head, becomes a 1×1 `conv`, which takes
    in a bias that is added after it.
    Its weight keeps its encoding and its bytes. Norms, reductions, `softmax`,
    `concat` and element-wise ops next to such a `conv` take its layout, and
    attention becomes one pair of `einsum`s for each head. What remains is a
    transpose of each layer's keys and mask, and those at the interface, which
    stays as it is.

    A value in the new layout has its old name with `_nchw` added. Unlike
    `linear`, a `conv` refuses a dynamic sequence that turns out to be empty, and
    a `reshape` to its layout may refuse any empty tensor. Attention with a
    dynamic batch stays, with a warning, since coremltools would refuse its
    `einsum`s.
  }];
}
