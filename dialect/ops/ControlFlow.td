//===- ControlFlow.td - Branches and loops ----------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_CONTROL_FLOW_TD
#define MIL_DIALECT_OPS_CONTROL_FLOW_TD

include "dialect/ElementTypes.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

// Our interface comes first, so that its verifier reports in MIL's words.
class MIL_RegionOp<string mnemonic, list<MIL_Param> params, list<string> methods>
    : MIL_Op<mnemonic, params, ["ios15"],
             [RecursiveMemoryEffects, MIL_OpInterface,
              DeclareOpInterfaceMethods<RegionBranchOpInterface,
                                        methods # ["areTypesCompatible"]>]> {
  let results = (outs Variadic<AnyType>:$outputs);
}

def MIL_CondOp : MIL_RegionOp<"cond", [Bool<"pred", constant = 0>],
    ["getEntrySuccessorRegions", "getRegionInvocationBounds"]> {
  let summary = "Runs one of two blocks";
  let description = [{
    Gives the results of the first block if `pred` is true, and else those of
    the second.

    - (C1) The blocks take no arguments and end in `mil.yield`.
    - (C2) They yield the same number of values, of compatible types.
  }];
  let regions = (region SizedRegion<1>:$then_region,
                        SizedRegion<1>:$else_region);
}

def MIL_WhileLoopOp : MIL_RegionOp<"while_loop",
    [Any<"loop_vars", variadic = 1>], ["getEntrySuccessorOperands"]> {
  let summary = "Repeats a block while a condition holds";
  let description = [{
    The first block tests the loop variables, and the second gives their next
    values. The results are their last values. Extents may change between trips.

    - (C1) Both blocks take the loop variables and end in `mil.yield`.
    - (C2) The first yields one boolean.
    - (C3) The second yields a value for each variable, of its rank and element
      type.
  }];
  let regions = (region SizedRegion<1>:$cond_region,
                        SizedRegion<1>:$body_region);
}

#endif // MIL_DIALECT_OPS_CONTROL_FLOW_TD
