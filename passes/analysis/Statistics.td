//===- Statistics.td - What a program holds and costs --------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def PrintStatsPass : Pass<"mil-print-stats", "::mlir::ModuleOp"> {
  let summary = "Print each function's ops, weights, FLOPs and largest activations";
  let description = [{
    Needs no weight file, and changes nothing. FLOPs are those of matrix
    products, convolutions, attention and recurrent ops, two for each
    multiply-add. Flexible inputs are taken at their default shapes.
  }];
  let options = [
    Option<"json", "json", "bool", "false", "Print JSON">,
    Option<"top", "top", "unsigned", "5", "The number of activations to list">,
  ];
}
