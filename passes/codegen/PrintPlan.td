//===- PrintPlan.td - The plan of each function, as text -*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def PrintPlan : Pass<"mil-print-plan", "::mlir::ModuleOp"> {
  let summary = "Print the JIT's plan: launches, buffers, copies and weights";
  let description = [{
    Works for any CPU on any machine, compiles nothing and changes nothing. It
    also takes the result of `--mil-prepare-cpu`. Where the weight file is
    absent, zero points are taken not to be 0, and an fp32 palette not to fit
    fp16. [Reading a plan](architecture.md#reading-a-plan) explains each line.
  }];
  let options = [
    Option<"cpu", "cpu", "std::string", "",
           "An LLVM CPU name, such as znver4 or apple-m1; the default is this machine's">,
    Option<"precision", "precision", "std::string", "\"fp32\"",
           "fp32, fp16 or fast, as for mil-run">,
    Option<"function", "function", "std::string", "", "Only this function">,
  ];
}
