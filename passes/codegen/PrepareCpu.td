//===- PrepareCpu.td - A function, ready for the planner -*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def PrepareCpu : Pass<"mil-prepare-cpu", "::mlir::ModuleOp"> {
  let summary = "Give the IR that the JIT's planner receives";
  let description = [{
    Fuses attention, lowers the other ops to linalg on tensors, and checks that
    only [the planner's forms](architecture.md#what-the-lowering-produces)
    remain. Weights stay as they are, and their file may be absent. The
    function's type in MIL, which tells the states from the inputs, is kept in
    `mil.signature`; a function that has one already is only checked.
  }];
  let options = [
    Option<"precision", "precision", "std::string", "\"fp32\"",
           "fp32, fp16 or fast, as for mil-run">,
  ];
}
