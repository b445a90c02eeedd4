//===- FoldConstants.td - Computes ops on constants ----------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def FoldConstantsPass : Pass<"mil-fold-constants", "::mlir::ModuleOp"> {
  let summary = "Compute ops on constants ahead of time";
  let description = [{
    The reference evaluator computes each op, rounding to its declared type.
    Known extents of a `shape` count as constants, types narrow to what follows
    from them, and a `cond` on a constant becomes the branch that it takes.

    A large result is folded only if it replaces weights of at least its size
    that nothing else needs, in any function. Compressed weights stay as they
    are, and so do random ops and ops that would overflow.
  }];
  let options = [
    Option<"maxGrowth", "max-growth", "int64_t", "256",
           "The bytes of weights that one fold may add">,
  ];
}
