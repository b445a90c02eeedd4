//===- MergeSlices.td - Merges and cancels slices ------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def MergeSlicesPass : Pass<"mil-merge-slices", "::mlir::ModuleOp"> {
  let summary = "Merge chains of slices, and cancel them against concat";
  let description = [{
    A slice of a slice becomes one, with strides and squeezed axes. A slice that
    keeps every element becomes a `reshape`, or nothing. A `concat` of
    neighbouring slices becomes one slice, and that of all the results of a
    `split` becomes its operand.
  }];
}
