//===- Extract.td - Cuts out a subgraph ----------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ExtractPass : Pass<"mil-extract", "::mlir::ModuleOp"> {
  let summary = "Cut out a subgraph as a model of its own";
  let description = [{
    Keeps what one function needs to compute `outputs` from `inputs`, and drops
    the other functions. The function's own inputs and states stay if they are
    still needed. So do the writes to a state that the subgraph reads afterwards,
    and those of values that it computes. A new input or output of a type that
    Core ML's arrays lack, such as `bool`, passes as `int32`.
  }];
  let options = [
    ListOption<"inputs", "inputs", "std::string", "The values that become inputs">,
    ListOption<"outputs", "outputs", "std::string",
               "The values that become outputs; by default the function's own">,
    Option<"functionName", "function", "std::string", "",
           "The function to cut from; by default the model's default one">,
  ];
}
