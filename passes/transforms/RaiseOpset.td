//===- RaiseOpset.td - Moves a model to a later opset --------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def RaiseOpsetPass : Pass<"mil-raise-opset", "::mlir::ModuleOp"> {
  let summary = "Move a model to a later opset";
  let description = [{
    Sets each function's opset and the version of the text; saving updates the
    description. Results stay the same, so ops that change are converted:

    - ios17: negative indices of gathers and scatters are wrapped explicitly,
      `crop_resize` takes boxes and their indices, and `non_maximum_suppression`
      has its axes swapped and its score threshold applied afterwards.
    - ios18: palette indices and sparse masks get their own types and shapes.
    - Parameters that an opset added are written with their defaults.

    A function that is already at the opset, or later, stays as it is.
  }];
  let options = [
    Option<"opset", "opset", "std::string", "\"ios18\"", "ios16, ios17 or ios18">,
  ];
}
