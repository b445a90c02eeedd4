//===- State.td - Values kept between calls ---------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_STATE_TD
#define MIL_DIALECT_OPS_STATE_TD

include "dialect/ElementTypes.td"

def MIL_ReadStateOp : MIL_Op<"read_state",
    [State<"input">], ["ios18"], [MemoryEffects<[MemRead]>]> {
  let summary = "The present value of a state";
}

def MIL_WriteStateOp : MIL_Op<"write_state",
    [State<"input">, Data<"data", Movable>], ["ios18"],
    [MemoryEffects<[MemWrite]>]> {
  let summary = "Replaces the value of a state";
  let description = [{
    Later reads see `data`, in this call and the next. Values that were read
    before do not change.

    - (C1) `data` has the state's shape and element type.
  }];
  let results = (outs);
}

#endif // MIL_DIALECT_OPS_STATE_TD
