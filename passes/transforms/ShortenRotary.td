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

    ```
    low = slice_by_size(begin = [0, 0], size = [-1, 2], x = x);
    high = slice_by_size(begin = [0, 2], size = [-1, 2], x = x);
    negated = mul(x = high, y = -1);
    rotated = concat(axis = 1, values = (negated, low));
    y = mul(x = rotated, y = sin);
    ```
    becomes
    ```
    low, high = split(axis = 1, num_splits = 2, x = x);
    swapped = concat(axis = 1, values = (high, low));
    signed = mul(x = sin, y = [-1, -1, 1, 1]);
    y = mul(x = swapped, y = signed);
    ```
  }];
}
