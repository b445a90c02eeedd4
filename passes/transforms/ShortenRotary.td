//===- ShortenRotary.td - Rotary embeddings in fewer ops -----*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ShortenRotaryPass : Pass<"mil-shorten-rotary", "::mlir::ModuleOp"> {
  let summary = "Write rotary embeddings in five ops";
  let description = [{
    A rotary embedding becomes `x * cos + swapped * sin`, where `swapped` is `x`
    with the two elements of each pair exchanged. The minus sign goes into the
    table of sines, which all layers share. Pairs may lie in the two halves of
    an axis or side by side, and the program may rotate each half on its own.
    Results are the same to the last bit.
  }];
}
