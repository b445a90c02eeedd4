//===- Statistics.td - What a program holds and costs --------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def PrintStatsPass : Pass<"mil-print-stats", "::mlir::ModuleOp"> {
  let summary = "Print each function's ops, weights, FLOPs and largest activations";
  let description = [{
    Needs no weight file, and changes nothing. FLOPs are those of matrix
    products, convolutions, attention and recurrent ops, two for each
    multiply-add. Flexible inputs are taken at their default shapes.

    ```
    y = linear(weight = w, x = x);
    ```
    gives, where `x` is `[4, 64]` and `w` is `[32, 64]`,
    ```
    function main (ios18): 2 ops, 4.1 kB of weights, 16.4 kFLOP
      ops: const 1, linear 1
      weights:
          4.1 kB  fp16
      largest activations:
           256 B  linear 'y' tensor<fp16, [4, 32]>
    ```
  }];
  let options = [
    Option<"json", "json", "bool", "false", "Print JSON">,
    Option<"top", "top", "unsigned", "5", "The number of activations to list">,
  ];
}
