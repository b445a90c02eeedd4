include "mlir/Pass/PassBase.td"

def FixAnePass : Pass<"mil-fix-ane", "::mlir::ModuleOp"> {
  let summary = "Rewrite the ops that `--mil-lint-ane` finds, where that loses nothing";
  let description = [{
    Has a rewrite for each of [the rules](ane-rules.md) that names it, and
    changes only what the rule finds. Without `inputs`, every formula that may
    overflow gets its safe form. With them, only those that do.

    Results on finite values stay the same to fp16's precision, except that a
    fully masked row gives numbers in place of NaN.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"m1\"", "m1 to m5, or a13 to a18">,
    ListOption<"rules", "rules", "std::string",
               "The rules to fix, in place of all that it can">,
    ListOption<"skip", "skip", "std::string", "Rules to leave out">,
    ListOption<"inputs", "inputs", "std::string",
               "Samples: .npz files, pictures, folders of them, or NAME=FILE for one input">,
  ];
}

def PrepareAnePass : Pass<"mil-prepare-ane", "::mlir::ModuleOp"> {
  let summary = "Apply every rewrite for the Neural Engine that compresses nothing";
  let description = [{
    Runs these passes, and keeps the interface and the opset:

    1. `mil-cast-fp16`
    2. `mil-split-attention`, by head and into tiles of `max-score-bytes`
    3. `mil-channels-first`
    4. `mil-fix-ane`, which has the overflow-safe forms
    5. `mil-merge-duplicates`

    With `inputs`, it then [checks its work](neural-engine.md#the-check): it
    repairs what departs from the source, and fails if an error stays beyond
    `tolerance`. Without them it says that nothing was checked.

    Flexible shapes stay, so run `--mil-fix-shapes` first if they can go.
    [The guide](neural-engine.md) has an example.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"m1\"", "m1 to m5, or a13 to a18">,
    ListOption<"skip", "skip", "std::string",
               "Rules that mil-fix-ane is to leave out">,
    ListOption<"inputs", "inputs", "std::string",
               "Samples: .npz files, pictures, folders of them, or NAME=FILE for one input">,
    ListOption<"keep", "keep", "std::string",
               "Ops to leave in fp32: kinds, or patterns of their results' names">,
    Option<"maxScoreBytes", "max-score-bytes", "int64_t", "2097152",
           "The largest tensor of attention scores">,
    Option<"tolerance", "tolerance", "double", "2e-2",
           "The largest relative L2 error of an output or a state, on the samples">,
  ];
}
