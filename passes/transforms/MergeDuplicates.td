//===- MergeDuplicates.td - Merges repeated ops and weights --*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def MergeDuplicatesPass : Pass<"mil-merge-duplicates", "::mlir::ModuleOp"> {
  let summary = "Merge repeated ops and identical weights";
  let description = [{
    Constants merge when they have one type and are equal bit for bit, and such
    weights are stored once for all functions. Random ops are different values,
    and so are reads of a state on either side of a write to that state.
  }];
}
