//===- Unary.td - Functions of one element ----------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_UNARY_TD
#define MIL_DIALECT_OPS_UNARY_TD

include "dialect/ElementTypes.td"

class MIL_UnaryOp<string mnemonic, string types = Floats,
                  list<MIL_Param> options = [], list<string> opsets = ["ios15"]>
    : MIL_Op<mnemonic, !listconcat([Data<"x", types>], options), opsets,
             [Pure, MIL_Elementwise]>;

def MIL_AbsOp : MIL_UnaryOp<"abs", Numbers> {
  let summary = "Absolute value";
}

def MIL_AcosOp : MIL_UnaryOp<"acos"> {
  let summary = "Arc cosine";
}

def MIL_AsinOp : MIL_UnaryOp<"asin"> {
  let summary = "Arc sine";
}

def MIL_AtanOp : MIL_UnaryOp<"atan"> {
  let summary = "Arc tangent";
}

def MIL_AtanhOp : MIL_UnaryOp<"atanh"> {
  let summary = "Inverse hyperbolic tangent";
}

def MIL_CastOp : MIL_UnaryOp<"cast", Movable, [Str<"dtype">], ["ios15",
     "ios17"]> {
  let summary = "Converts to another element type";
  let description = [{
    Floats round to nearest even among themselves and truncate to integers. Any
    value but zero becomes `true`.

    - (C1) `dtype` is `fp16`, `fp32`, `int32` or `bool`, or from ios17 an
      integer type of 8 or 16 bits.
  }];
}

def MIL_CeilOp : MIL_UnaryOp<"ceil"> {
  let summary = "Rounds toward positive infinity";
}

def MIL_ClipOp : MIL_UnaryOp<"clip", Floats, [Float<"alpha">, Float<"beta">],
    ["ios15", "ios17"]> {
  let summary = "Limits to a range";
  let description = [{
    Computes `min(max(x, alpha), beta)`.
  }];
}

def MIL_CosOp : MIL_UnaryOp<"cos"> {
  let summary = "Cosine";
}

def MIL_CoshOp : MIL_UnaryOp<"cosh"> {
  let summary = "Hyperbolic cosine";
}

def MIL_ErfOp : MIL_UnaryOp<"erf"> {
  let summary = "Gauss's error function";
}

def MIL_ExpOp : MIL_UnaryOp<"exp"> {
  let summary = "Raises e to a power";
}

def MIL_Exp2Op : MIL_UnaryOp<"exp2", Numbers> {
  let summary = "Raises 2 to a power";
}

def MIL_FloorOp : MIL_UnaryOp<"floor"> {
  let summary = "Rounds toward negative infinity";
}

def MIL_InverseOp : MIL_UnaryOp<"inverse", Floats, [Float<"epsilon", "1e-4">],
    ["ios15", "ios17"]> {
  let summary = "Reciprocal";
  let description = [{
    Computes `1 / (x + epsilon)`. The default `epsilon` is rounded to the type
    of `x`.
  }];
}

def MIL_LogOp : MIL_UnaryOp<"log", Floats, [Float<"epsilon", "1e-45">],
    ["ios15", "ios17"]> {
  let summary = "Natural logarithm";
  let description = [{
    Computes `log(x + epsilon)`. The default `epsilon` is rounded to the type of
    `x`.
  }];
}

def MIL_LogicalNotOp : MIL_UnaryOp<"logical_not", "bool"> {
  let summary = "Logical negation";
}

def MIL_RoundOp : MIL_UnaryOp<"round"> {
  let summary = "Rounds to the nearest integer, ties to even";
}

def MIL_RsqrtOp : MIL_UnaryOp<"rsqrt", Floats, [Float<"epsilon", "1e-12">],
    ["ios15", "ios17"]> {
  let summary = "Reciprocal of the square root";
  let description = [{
    Computes `1 / sqrt(x + epsilon)`. The default `epsilon` is rounded to the
    type of `x`.
  }];
}

def MIL_SignOp : MIL_UnaryOp<"sign", Numbers> {
  let summary = "Gives -1, 0 or 1, by sign";
}

def MIL_SinOp : MIL_UnaryOp<"sin"> {
  let summary = "Sine";
}

def MIL_SinhOp : MIL_UnaryOp<"sinh"> {
  let summary = "Hyperbolic sine";
}

def MIL_SqrtOp : MIL_UnaryOp<"sqrt"> {
  let summary = "Square root";
}

def MIL_SquareOp : MIL_UnaryOp<"square", Numbers> {
  let summary = "Multiplies each element by itself";
}

def MIL_TanOp : MIL_UnaryOp<"tan"> {
  let summary = "Tangent";
}

def MIL_TanhOp : MIL_UnaryOp<"tanh"> {
  let summary = "Hyperbolic tangent";
}

def MIL_ThresholdOp : MIL_UnaryOp<"threshold", Numbers,
    [Float<"alpha", types = Numbers>]> {
  let summary = "Limits from below";
  let description = [{
    Computes `max(x, alpha)`.
  }];
}

#endif // MIL_DIALECT_OPS_UNARY_TD
