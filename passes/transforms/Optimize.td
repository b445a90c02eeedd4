//===- Optimize.td - The pipeline for the fewest ops ---------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def OptimizePass : Pass<"mil-optimize", "::mlir::ModuleOp"> {
  let summary = "Rewrite a model to the fewest ops";
  let description = [{
    Repeats these passes until none changes anything, so a second run has no
    effect: `mil-fold-extents`,
    `mil-merge-attention`, `mil-fold-constants`, `mil-remove-dead-ops`,
    `mil-remove-no-ops`, `mil-fold-casts`, `mil-merge-reshapes`,
    `mil-merge-slices`, `mil-fuse-activations`, `mil-fuse-layer-norm`,
    `mil-merge-duplicates`, `mil-shorten-rotary`, `mil-fold-into-products` and
    `mil-fold-transposes`.

    No function gains ops, ops in fp32, transposes, tiles, casts or `shape` ops.
    So attention is merged, and a transpose moved, only where that
    [costs less](optimize.md#the-cost).

    It keeps the interface and the opset, and compressed weights stay
    compressed. It undoes a layout made for the Neural Engine, such as attention
    split by head, so run it before any pass that makes one.
  }];
}
