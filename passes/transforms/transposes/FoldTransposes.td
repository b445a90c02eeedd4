//===- FoldTransposes.td - Removing transposes ---------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FoldTransposesPass : Pass<"mil-fold-transposes", "::mlir::ModuleOp"> {
  let summary = "Cancel transposes, or absorb them into the ops around them";
  let description = [{
    Composes transposes, also across reshapes, and turns one that moves only
    axes of extent 1 into a reshape. The others move up or down the program
    wherever that leaves fewer bytes to move: across
    element-wise ops, reshapes, slices, `split`, `concat`, `pad`, `tile`,
    reductions, `softmax`, the norms, quantization and the batch axes of fused
    attention, up to 128 ops at a time.

    A transpose disappears into the flags of a `matmul`, or into the order of
    its operands. A `linear`, or an `einsum` right next to a transpose, becomes
    a `matmul` for that. This removes the head transposes of unfused attention.
    Between transposes to channels-last and back, a `linear` becomes a `conv` of
    width 1, which keeps its bias. Before fused attention, one with a dense
    weight becomes a `matmul` by `[1, heads, depth, inputs]`, which gives the
    heads directly; compression and `--mil-channels-first` undo that first.

    A transposed constant is stored transposed, in its own encoding, unless
    something else uses its data; weights never grow.
  }];
}
