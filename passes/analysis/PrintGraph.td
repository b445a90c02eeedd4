//===- PrintGraph.td - Draws a program -----------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def PrintGraphPass : Pass<"mil-print-graph", "::mlir::ModuleOp"> {
  let summary = "Print the graph, or the neighbourhood of one value, for Graphviz";
  let description = [{
    Each op is a box with its results, its line and its constant arguments, so
    constants take no boxes of their own. Inputs, states and outputs are
    rounded, and nested blocks are framed. Where a neighbourhood is cut off,
    dashed boxes show what comes next. Needs no weight file, and changes
    nothing.

    ```sh
    mil-opt Model.mlmodelc --mil-print-graph="around=scores radius=3" | dot -Tsvg > scores.svg
    ```
  }];
  let options = [
    Option<"function", "function", "std::string", "",
           "The function to draw; by default all">,
    Option<"around", "around", "std::string", "",
           "Draw only what is near the value of this name">,
    Option<"radius", "radius", "unsigned", "2",
           "How many ops away from that value to go">,
  ];
}
