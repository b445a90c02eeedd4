//===- EditFeatures.td - Edits inputs and outputs ----------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

defvar inFunction = Option<"functionName", "function", "std::string", "",
                           "The one function to edit; by default all that it fits">;

def RenamePass : Pass<"mil-rename", "::mlir::ModuleOp"> {
  let summary = "Rename inputs, states and outputs";
  let description = [{
    A feature keeps its flexible shapes and all that the description says of it,
    and the stages of a pipeline follow. The names change together, so two can be
    swapped.
  }];
  let options = [
    ListOption<"features", "features", "std::string",
               "Entries such as old=new; features= may be left out">,
    inFunction,
  ];
}

def SetTypesPass : Pass<"mil-set-types", "::mlir::ModuleOp"> {
  let summary = "Change the element types of inputs and outputs";
  let description = [{
    The types are `fp16`, `fp32` and `int32`. The program computes as before,
    behind a `cast`, and a cast that the new type makes needless goes. Core ML
    passes fp16 only from ios16, so an earlier opset is raised.
  }];
  let options = [
    ListOption<"features", "features", "std::string",
               "Entries such as x=fp16; features= may be left out">,
    inFunction,
  ];
}

def AddOutputsPass : Pass<"mil-add-outputs", "::mlir::ModuleOp"> {
  let summary = "Make inner values outputs too";
  let description = [{
    A value of a type that Core ML's arrays lack, such as `bool`, passes as
    `int32`. A pipeline can also show what one of its stages gives another.
  }];
  let options = [
    ListOption<"names", "names", "std::string", "The values; names= may be left out">,
    inFunction,
  ];
}

def DropOutputsPass : Pass<"mil-drop-outputs", "::mlir::ModuleOp"> {
  let summary = "Remove outputs, and what only they need";
  let description = [{
    Ops and weights that only these outputs need go with them, and so do inputs,
    outside a pipeline. Writes to states stay.
  }];
  let options = [
    ListOption<"names", "names", "std::string", "The outputs; names= may be left out">,
    inFunction,
  ];
}

def SetMetadataPass : Pass<"mil-set-metadata", "::mlir::ModuleOp"> {
  let summary = "Set the author, licence, version and summaries";
  let description = [{
    What is not named stays, and an empty text removes an entry. `file` holds the
    other options as a JSON object, in which `user` and `features` are objects
    too; that suits text with quotes or commas. MIL text has no metadata, so save
    the result in another form.
  }];
  let options = [
    Option<"author", "author", "std::string", "", "Who made the model">,
    Option<"license", "license", "std::string", "", "Its licence">,
    Option<"version", "version", "std::string", "", "Its version">,
    Option<"summary", "summary", "std::string", "", "What it does">,
    ListOption<"user", "user", "std::string", "User-defined entries, such as key=text">,
    ListOption<"features", "features", "std::string",
               "What inputs and outputs hold, such as x=text">,
    Option<"file", "file", "std::string", "", "A JSON file with any of these">,
  ];
}
