//===- Core.td - Constants, block results and unknown ops ----*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_CORE_TD
#define MIL_DIALECT_OPS_CORE_TD

include "dialect/Base.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def MIL_ConstOp : Op<MIL_Dialect, "const",
    [ConstantLike, Pure, AllTypesMatch<["val", "result"]>]> {
  let summary = "A constant";
  let description = [{
    Gives `val`, which is written in the program or refers to a weight file.
  }];
  let arguments = (ins TypedAttrInterface:$val);
  let results = (outs AnyType:$result);
  let assemblyFormat = "attr-dict $val";
  let hasFolder = 1;
}

def MIL_YieldOp : Op<MIL_Dialect, "yield",
    [Pure, Terminator,
     DeclareOpInterfaceMethods<RegionBranchTerminatorOpInterface,
                               ["getSuccessorRegions"]>]> {
  let summary = "Ends a nested block with its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def MIL_OpaqueOp : Op<MIL_Dialect, "opaque"> {
  let summary = "An op that this dialect does not define";
  let description = [{
    Keeps an unknown op, or a known one with an unknown parameter, so that it
    is written back unchanged. `parameters` names each operand; a name repeats
    for the values of a variadic argument. Its effects are unknown, so no
    rewrite moves, merges or removes it. Running it is an error.
  }];
  let arguments = (ins StrAttr:$kind, StrArrayAttr:$parameters,
                       Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region VariadicRegion<SizedRegion<1>>:$blocks);
  let assemblyFormat = [{
    $kind $parameters `(` $inputs `)` attr-dict `:`
    functional-type($inputs, $outputs) $blocks
  }];
  let hasVerifier = 1;
}

#endif // MIL_DIALECT_OPS_CORE_TD
