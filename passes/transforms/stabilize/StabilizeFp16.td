//===- StabilizeFp16.td - Repairs what breaks in fp16 --------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def StabilizeFp16Pass : Pass<"mil-stabilize-fp16", "::mlir::ModuleOp"> {
  let summary = "Repair the overflows, underflows and NaNs that `mil-run --drift` finds";
  let description = [{
    Runs the model on the samples in fp16 and in fp32, and repairs it until its
    outputs are finite and within `tolerance`. It says what it changed, and
    fails if it cannot get there, as when an fp16 output is itself too large.
    The interface stays. These are its means, in the order that it tries them:

    1. Overflow-safe forms of softplus, log-sum-exp, log-softmax, softmax and
       the norms that are spelled out with a square and a root. The `softplus`
       and `reduce_log_sum_exp` ops get theirs as soon as the samples would
       overflow the plain formula, which a device may use.
    2. Guards. A fully masked row attends to every key instead of giving NaN,
       a mask that is computed as `0 * -inf` gets a finite value, and an epsilon
       that has become zero gets the smallest that fp16 has.
    3. Powers of two. Connected values that are too large are held divided by
       one factor, where the ops around them are linear or norms. A norm's
       epsilon is scaled to the nearest fp16 number, and never to zero. The
       step is undone unless the samples confirm it.
    4. fp32 for the ops that make or read the values that remain, and then for
       those whose rounding accounts for most of the outputs' error. Their
       `name` gains `_keep_fp32`, and later passes leave them in fp32.

    Without `inputs`, every formula of the first kind gets its safe form, and
    nothing is run.
  }];
  let options = [
    ListOption<"inputs", "inputs", "std::string",
               "Samples: .npz files, pictures, folders of them, or NAME=FILE for one input">,
    Option<"function", "function", "std::string", "",
           "The function to repair; by default each one that a sample fits">,
    Option<"tolerance", "tolerance", "double", "2e-2",
           "The largest relative L2 error of an output">,
    Option<"report", "report", "std::string", "",
           "A file to list the changes in, as JSON">,
  ];
}
