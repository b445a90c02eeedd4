//===- EditFunctions.td - Adds, names and picks functions --*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def AddFunctionPass : Pass<"mil-add-function", "::mlir::ModuleOp"> {
  let summary = "Add another model as a function, and share equal weights";
  let description = [{
    The function keeps its inputs and outputs as its model describes them. Weights
    that are equal bit for bit are stored once. Core ML has several functions only
    from ios18, so earlier opsets are raised. Repeat the pass for more models.
  }];
  let options = [
    Option<"model", "model", "std::string", "", "The path of the other model">,
    Option<"newName", "name", "std::string", "", "The new function's name">,
    Option<"source", "from", "std::string", "",
           "The other model's function; by default its default one">,
  ];
}

def RenameFunctionsPass : Pass<"mil-rename-functions", "::mlir::ModuleOp"> {
  let summary = "Rename functions, or choose the default one";
  let description = [{
    Core ML needs ios18 for any function but a lone `main`, so an earlier opset is
    raised.
  }];
  let options = [
    ListOption<"functions", "functions", "std::string",
               "Entries such as old=new; functions= may be left out">,
    Option<"defaultName", "default", "std::string", "",
           "The function that runs unless another is asked for, by its new name">,
  ];
}

def ExtractFunctionsPass : Pass<"mil-extract-functions", "::mlir::ModuleOp"> {
  let summary = "Keep only some functions";
  let description = [{
    Weights that only the others need go with them. A single function becomes `main`,
    as in a model that never had several. If the default function goes, the first
    that is named takes its place.
  }];
  let options = [
    ListOption<"names", "names", "std::string", "Those to keep; names= may be left out">,
  ];
}
