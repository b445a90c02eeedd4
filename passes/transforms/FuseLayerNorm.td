//===- FuseLayerNorm.td - Recognises layer norm --------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FuseLayerNormPass : Pass<"mil-fuse-layer-norm", "::mlir::ModuleOp"> {
  let summary = "Recognise spelled-out layer norm and RMS norm";
  let description = [{
    Finds a mean, a variance and a division by its root, over any axes, with
    `square`, `mul` or `pow` for the square and `sqrt`, `rsqrt` or `pow` for the
    root. Scales and shifts by constants that follow a `layer_norm` go into its
    `gamma` and `beta`.

    MIL has no RMS norm, so that becomes a square, a `reduce_mean`, an `rsqrt`
    that holds the epsilon, and a `mul`. A sum of squares is one op fewer, but
    overflows fp16 sooner, so it is written only where the model had a sum.
  }];
}
