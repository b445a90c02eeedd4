//===- Chain.td - Joins models into one program ------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ChainPass : Pass<"mil-chain", "::mlir::ModuleOp"> {
  let summary = "Feed the outputs to other models, all in one program";
  let description = [{
    Each model's inputs take the earlier outputs of the same name, or those that
    `connect` gives them. If none does, a lone input takes a lone output. Element
    types are cast, and shapes must fit. Other inputs and states become the
    result's, where those of one name are one. Outputs that were fed on go, unless
    they are kept.

    Each function is followed by the other model's of the same name, or by its only
    one. All get the latest of their opsets. Unlike a pipeline, the result can be
    optimized across the joins. In the example, the other model is `y = exp(x)`.
  }];
  let options = [
    ListOption<"models", "models", "std::string", "The paths of those that follow, in order">,
    ListOption<"connect", "connect", "std::string", "Entries such as input=output">,
    ListOption<"keep", "keep", "std::string", "Outputs to keep though they are fed on">,
    Option<"functionName", "function", "std::string", "",
           "The one function to edit; by default all">,
  ];
}
