//===- Normalization.td - Norms ---------------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_NORMALIZATION_TD
#define MIL_DIALECT_OPS_NORMALIZATION_TD

include "dialect/ElementTypes.td"

class Statistic<string name, bit optional = 0>
    : Data<name, Floats, optional = optional, constant = 1>;

class MIL_NormOp<string mnemonic, list<MIL_Param> options>
    : MIL_Op<mnemonic, !listconcat([Data<"x", Floats>], options),
             ["ios15", "ios17"]>;

def MIL_BatchNormOp : MIL_NormOp<"batch_norm",
    [Statistic<"mean">, Statistic<"variance">, Statistic<"gamma", 1>,
     Statistic<"beta", 1>, Float<"epsilon", "1e-5">]> {
  let summary = "Normalizes each channel by stored statistics";
  let description = [{
    Computes `gamma * (x - mean) / sqrt(variance + epsilon) + beta`, with the
    vectors along axis 1.

    - (C1) `x` has rank 2 to 5.
    - (C2) Each vector has an element for each channel.
  }];
}

def MIL_InstanceNormOp : MIL_NormOp<"instance_norm",
    [Statistic<"gamma", 1>, Statistic<"beta", 1>, Float<"epsilon", "1e-5">]> {
  let summary = "Normalizes each channel of each sample";
  let description = [{
    As `batch_norm`, with the mean and the biased variance taken over the axes
    after the first two.

    - (C1) `x` has rank 3 to 5.
    - (C2) `gamma` and `beta` have an element for each channel.
  }];
}

def MIL_L2NormOp : MIL_NormOp<"l2_norm", [Float<"epsilon", "1e-6">]> {
  let summary = "Scales to unit length";
  let description = [{
    Computes `x / sqrt(sum(x * x) + epsilon)`, summing over the last three axes.

    - (C1) `x` has rank 3 or more.
  }];
}

def MIL_LayerNormOp : MIL_NormOp<"layer_norm",
    [Ints<"axes", optional = 1>, Statistic<"gamma", 1>, Statistic<"beta", 1>,
     Float<"epsilon", "1e-5">]> {
  let summary = "Normalizes over some axes";
  let description = [{
    Computes `gamma * (x - mean) / sqrt(variance + epsilon) + beta`, with the
    mean and the biased variance over `axes`, or over all axes without it.

    - (C1) `axes` are distinct axes of `x`.
    - (C2) `gamma` and `beta` have the extents of those axes, in the order that
      `x` has them.
  }];
}

def MIL_LocalResponseNormOp : MIL_NormOp<"local_response_norm",
    [Int<"size">, Float<"alpha", "1e-4">, Float<"beta", "0.75">,
     Float<"k", "1.0">]> {
  let summary = "Normalizes across neighbouring channels";
  let description = [{
    Computes `x / (k + alpha / size * s)^beta`, where `s` is the sum of squares
    in a window of `size` channels around the element.

    - (C1) `x` has rank 3 or more.
    - (C2) `size` is positive.
  }];
}

#endif // MIL_DIALECT_OPS_NORMALIZATION_TD
