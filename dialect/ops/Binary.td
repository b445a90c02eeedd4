//===- Binary.td - Functions of broadcast operands --------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_BINARY_TD
#define MIL_DIALECT_OPS_BINARY_TD

include "dialect/ElementTypes.td"

class MIL_BinaryOp<string mnemonic, string types = Numbers>
    : MIL_Op<mnemonic, [Data<"x", types, "T">, Data<"y", types, "T">],
             ["ios15"], [Pure, MIL_Elementwise]> {
  let description = [{
    - (C1) The shapes of `x` and `y` broadcast, as in NumPy.
  }];
}

def MIL_AddOp : MIL_BinaryOp<"add"> {
  let summary = "Computes `x + y`";
}

def MIL_EqualOp : MIL_BinaryOp<"equal"> {
  let summary = "Tests `x == y`";
}

def MIL_FloorDivOp : MIL_BinaryOp<"floor_div"> {
  let summary = "Divides, rounding toward negative infinity";
}

def MIL_GreaterOp : MIL_BinaryOp<"greater"> {
  let summary = "Tests `x > y`";
}

def MIL_GreaterEqualOp : MIL_BinaryOp<"greater_equal"> {
  let summary = "Tests `x >= y`";
}

def MIL_LessOp : MIL_BinaryOp<"less"> {
  let summary = "Tests `x < y`";
}

def MIL_LessEqualOp : MIL_BinaryOp<"less_equal"> {
  let summary = "Tests `x <= y`";
}

def MIL_LogicalAndOp : MIL_BinaryOp<"logical_and", "bool"> {
  let summary = "Tests that both are true";
}

def MIL_LogicalOrOp : MIL_BinaryOp<"logical_or", "bool"> {
  let summary = "Tests that either is true";
}

def MIL_LogicalXorOp : MIL_BinaryOp<"logical_xor", "bool"> {
  let summary = "Tests that exactly one is true";
}

def MIL_MaximumOp : MIL_BinaryOp<"maximum"> {
  let summary = "The larger of two elements";
}

def MIL_MinimumOp : MIL_BinaryOp<"minimum"> {
  let summary = "The smaller of two elements";
}

def MIL_ModOp : MIL_BinaryOp<"mod"> {
  let summary = "The remainder of truncating division, with the sign of `x`";
}

def MIL_MulOp : MIL_BinaryOp<"mul"> {
  let summary = "Computes `x * y`";
}

def MIL_NotEqualOp : MIL_BinaryOp<"not_equal"> {
  let summary = "Tests `x != y`";
}

def MIL_PowOp : MIL_BinaryOp<"pow"> {
  let summary = "Raises `x` to the power `y`";
}

def MIL_RealDivOp : MIL_BinaryOp<"real_div"> {
  let summary = "Computes `x / y`";
}

def MIL_SubOp : MIL_BinaryOp<"sub"> {
  let summary = "Computes `x - y`";
}

def MIL_SelectOp : MIL_Op<"select",
    [Data<"cond", "bool">, Data<"a", Scalars, "T">, Data<"b", Scalars, "T">],
    ["ios15"], [Pure, MIL_Elementwise]> {
  let summary = "Takes `a` where `cond` holds, and `b` elsewhere";
  let description = [{
    - (C1) The three shapes broadcast, as in NumPy.
  }];
}

#endif // MIL_DIALECT_OPS_BINARY_TD
