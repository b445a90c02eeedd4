//===- FuseActivations.td - Recognises gelu and silu ---------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FuseActivationsPass : Pass<"mil-fuse-activations", "::mlir::ModuleOp"> {
  let summary = "Recognise spelled-out gelu and silu";
  let description = [{
    Finds `silu` and the three modes of `gelu`, in any order of their factors
    and terms. Constants such as 1/sqrt(2) must be right to about the precision
    of fp16 in an fp16 graph, and to five digits otherwise.

    ```
    a = mul(x = x, y = 0.70710678);
    b = erf(x = a);
    c = add(x = b, y = 1);
    d = mul(x = x, y = 0.5);
    y = mul(x = c, y = d);
    ```
    becomes
    ```
    y = gelu(mode = "EXACT", x = x);
    ```
  }];
}
