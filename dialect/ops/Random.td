//===- Random.td - Random tensors -------------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_RANDOM_TD
#define MIL_DIALECT_OPS_RANDOM_TD

include "dialect/ElementTypes.td"

// Each op allocates its result, so an unused one is dead but two never merge.
class MIL_RandomOp<string mnemonic, list<MIL_Param> params>
    : MIL_Op<mnemonic, params # [Int<"seed", "-1">], ["ios15"], []> {
  let results = (outs Res<AnyType, "", [MemAlloc]>:$result);
}

class MIL_DistributionOp<string mnemonic, list<MIL_Param> params>
    : MIL_RandomOp<mnemonic, [Ints<"shape", constant = 0>] # params> {
  let description = [{
    The result has the element type of the distribution's parameters, or fp32
    without them. A `seed` other than -1 makes it repeatable.

    - (C1) `shape` is a vector of extents that are not negative.
  }];
}

def MIL_RandomBernoulliOp : MIL_DistributionOp<"random_bernoulli",
    [Float<"prob", "0.5">]> {
  let summary = "Draws 1 with probability `prob`, and else 0";
}

def MIL_RandomNormalOp : MIL_DistributionOp<"random_normal",
    [Float<"mean", "0.0", var = "T">, Float<"stddev", "1.0", var = "T">]> {
  let summary = "Draws from a normal distribution";
}

def MIL_RandomUniformOp : MIL_DistributionOp<"random_uniform",
    [Float<"low", "0.0", var = "T">, Float<"high", "1.0", var = "T">]> {
  let summary = "Draws evenly from `low` up to, but not including, `high`";
}

def MIL_RandomCategoricalOp : MIL_RandomOp<"random_categorical",
    [Data<"x", Floats>, Str<"mode", "logits">, Int<"size", "1">]> {
  let summary = "Draws classes by their weights";
  let description = [{
    The last axis of `x` weighs the classes, and that of the result holds `size`
    draws, in the element type of `x`.

    - (C1) `x` has rank 1 or more.
    - (C2) `mode` is `logits` or `probs`.
    - (C3) `size` is not negative.
  }];
}

#endif // MIL_DIALECT_OPS_RANDOM_TD
