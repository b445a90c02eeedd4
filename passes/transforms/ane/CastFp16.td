include "mlir/Pass/PassBase.td"

def CastFp16Pass : Pass<"mil-cast-fp16", "::mlir::ModuleOp"> {
  let summary = "Move fp32 arithmetic and weights to fp16";
  let description = [{
    Inputs and outputs keep their types, with a `cast` next to them. Compressed
    weights stay compressed, with fp16 palettes and scales. An epsilon never
    rounds to zero, and a mask below fp16's range becomes -40000.

    An op stays in fp32, with a remark, if one of its constants is too large for
    fp16, is wholly below its normal numbers or comes from an unknown op, or if
    one of its scalar parameters is in an absent weight file. So does
    element-wise arithmetic, a sum or a change of layout on the way to an
    integer or to the bounds of a `range_1d`. So does an op that an earlier pass
    kept in fp32, whose `name` holds `_keep_fp32`.

    With `inputs`, every value that the samples give must fit too, and the pass
    [checks its work](neural-engine.md#the-check): it repairs what departs from
    the source, and fails if an error stays beyond `tolerance`. Without them it
    says that nothing was checked.
  }];
  let options = [
    ListOption<"inputs", "inputs", "std::string",
               "Samples: .npz files, pictures, folders of them, or NAME=FILE for one input">,
    ListOption<"keep", "keep", "std::string",
               "Ops to leave in fp32: kinds, or patterns of their results' names">,
    Option<"tolerance", "tolerance", "double", "2e-2",
           "The largest relative L2 error of an output or a state, on the samples">,
  ];
}
