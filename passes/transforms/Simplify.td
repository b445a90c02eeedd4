//===- Simplify.td - Passes that only remove ops -------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def RemoveDeadOpsPass : Pass<"mil-remove-dead-ops", "::mlir::ModuleOp"> {
  let summary = "Remove ops whose results nothing uses";
  let description = [{
    Writes to a state and unknown ops stay, and so does every input and state
    of the interface.
  }];
}

def RemoveNoOpsPass : Pass<"mil-remove-no-ops", "::mlir::ModuleOp"> {
  let summary = "Remove ops that give back an operand";
  let description = [{
    These are `identity`, adding or subtracting 0, multiplying or dividing by 1,
    the first power, `concat` of one value, `split` into one, `tile` and `pad`
    by nothing, and `select` on a constant condition. An op that broadcasts its
    operand stays. Without `x + 0`, a negative zero keeps its sign.
  }];
}

def FoldCastsPass : Pass<"mil-fold-casts", "::mlir::ModuleOp"> {
  let summary = "Drop lossless casts";
  let description = [{
    Removes a cast to the operand's own type, and the first of two casts if its
    result holds every value of its operand. A cast that rounds, truncates or
    wraps is part of the model's result, and stays.
  }];
}

def MergeReshapesPass : Pass<"mil-merge-reshapes", "::mlir::ModuleOp"> {
  let summary = "Merge chains of reshapes";
  let description = [{
    A chain of `reshape`, `squeeze`, `expand_dims` and `flatten2d` becomes one
    `reshape`, or nothing. A computed shape with one unknown extent becomes a
    constant with -1.
  }];
}
