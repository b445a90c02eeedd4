//===- FixShapes.td - Turns flexible inputs into fixed ones --*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FixShapesPass : Pass<"mil-fix-shapes", "::mlir::ModuleOp"> {
  let summary = "Fix the shapes of flexible inputs, and fold the shape arithmetic";
  let description = [{
    `--mil-fix-shapes="mel=1x128x1000 mask=1x1000"` fixes the named inputs in
    every function that has them. With no shapes, each flexible input gets its
    default one.

    With several shapes, as in `mel=1x128x1000,1x128x100`, there is a function
    for each, and they share their weights. The first keeps the function's name,
    and the others add their shape to it: `main`, `main_1x128x100`. The lists of
    several inputs go together by position. Core ML has several functions only
    from ios18, so an earlier opset is raised.

    In a pipeline, each stage also gets the shapes that earlier ones give it. A
    shape at which a value has no elements gets a warning.
  }];
  let options = [
    ListOption<"shapes", "shapes", "std::string",
               "Entries such as mel=1x128x1000; shapes= may be left out">,
  ];
}
