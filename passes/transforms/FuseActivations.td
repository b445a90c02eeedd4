//===- FuseActivations.td - Recognises activations -----------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FuseActivationsPass : Pass<"mil-fuse-activations", "::mlir::ModuleOp"> {
  let summary = "Recognise spelled-out gelu, silu, hard sigmoid and hard swish";
  let description = [{
    Finds `silu` and the three modes of `gelu`, in any order of their factors
    and terms. Constants such as 1/sqrt(2) must be right to about the precision
    of fp16 in an fp16 graph, and to five digits otherwise.

    A clamp that is scaled to range from 0 to 1, such as `relu6(x + 3) / 6`,
    becomes `sigmoid_hard`. MIL has no hard swish, so that is one `mul` more.
  }];
}
