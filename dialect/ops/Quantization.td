//===- Quantization.td - Run-time quantization ------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_QUANTIZATION_TD
#define MIL_DIALECT_OPS_QUANTIZATION_TD

include "dialect/ElementTypes.td"

def MIL_QuantizeOp : MIL_Op<"quantize",
    [Data<"input", Floats, "T">,
     Data<"zero_point", "int8 uint8", optional = 1, constant = 1>,
     Data<"scale", Floats, "T", constant = 1>, Int<"axis", optional = 1>,
     Str<"output_dtype">], ["ios17"]> {
  let summary = "Rounds to 8-bit integers";
  let description = [{
    Computes `round(input / scale) + zero_point`, with ties to even, and clips
    it to the range of `output_dtype`.

    - (C1) `scale` and `zero_point` are scalars, or vectors along `axis`.
    - (C2) `output_dtype` is `int8` or `uint8`, and is the type of `zero_point`.
  }];
}

def MIL_DequantizeOp : MIL_Op<"dequantize",
    [Data<"input", "int8 uint8", "T">,
     Data<"zero_point", "int8 uint8", "T", optional = 1, constant = 1>,
     Data<"scale", Floats, constant = 1>, Int<"axis", optional = 1>],
    ["ios17"]> {
  let summary = "Computes `scale * (input - zero_point)`";
  let description = [{
    The result has the element type of `scale`.

    - (C1) `scale` and `zero_point` are scalars, or vectors along `axis`.
  }];
}

#endif // MIL_DIALECT_OPS_QUANTIZATION_TD
