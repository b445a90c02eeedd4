//===- Convolution.td - Convolutions ----------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_CONVOLUTION_TD
#define MIL_DIALECT_OPS_CONVOLUTION_TD

include "dialect/ElementTypes.td"

defvar WindowParams = [
  Ints<"strides", optional = 1>, Str<"pad_type", "valid">,
  Ints<"pad", optional = 1>, Ints<"dilations", optional = 1>, Int<"groups", "1">
];
defvar ConvOperands = [
  Data<"x", Floats>, Data<"weight", Floats>, Data<"bias", Floats, optional = 1>
];

def MIL_ConvOp : MIL_Op<"conv", ConvOperands # WindowParams, ["ios15",
     "ios17"]> {
  let summary = "Convolution in 1 to 3 dimensions";
  let description = [{
    Correlates `x` with `weight`, and adds `bias`. Strides and dilations are 1
    unless given.

    `pad_type` chooses the zeros around `x`: none for `valid`, the (before,
    after) pairs of `pad` for `custom`, and for `same` enough to give
    `ceil(extent / stride)` outputs, with an odd one after. `same_lower` puts
    the odd one before.

    - (C1) `x` is `[N, In, D...]` with 1 to 3 spatial axes, and `weight` is
      `[Out, In / groups, K...]`.
    - (C2) `groups` is positive and divides `Out`.
    - (C3) `bias` is `[Out]`.
    - (C4) `strides` and `dilations` are positive, one for each spatial axis,
      and the window fits the padded input.
  }];
}

def MIL_ConvQuantizedOp : MIL_Op<"conv_quantized",
    [Data<"x", Floats>, Data<"weight", "uint8">,
     Data<"bias", "uint8", optional = 1, constant = 1>,
     Str<"quantization_type">, Int<"nbits", "8">,
     Data<"quant_scale", Floats, constant = 1>,
     Data<"quant_bias", Floats, constant = 1>] # WindowParams> {
  let summary = "Convolution with quantized weights";
  let description = [{
    As `conv`, with `weight * quant_scale + quant_bias` for the weight when
    `quantization_type` is `linear`. The scale and the offset are scalars, or
    vectors along the output channels.

    - (C1) Those of `conv`, C1 to C4, hold.
  }];
}

def MIL_ConvTransposeOp : MIL_Op<"conv_transpose",
    ConvOperands # WindowParams # [Ints<"output_shape", optional = 1>],
    ["ios15", "ios17"]> {
  let summary = "Transposed convolution in 1 to 3 dimensions";
  let description = [{
    Each element of `x` adds a scaled copy of the kernel to the result,
    `strides` apart. Padding is cut from the result: none for `valid`, `pad` for
    `custom`, and for `same` enough to leave `extent * stride`. `output_shape`
    overrides the result's extents.

    - (C1) `x` is `[N, In, D...]` with 1 to 3 spatial axes, and `weight` is
      `[In, Out / groups, K...]`.
    - (C2) `groups` is positive and divides `In`.
    - (C3) `bias` is `[Out]`.
    - (C4) `strides` and `dilations` are positive, one for each spatial axis,
      and the result is not empty.
    - (C5) `output_shape` is `[N, Out, D...]`.
  }];
}

#endif // MIL_DIALECT_OPS_CONVOLUTION_TD
