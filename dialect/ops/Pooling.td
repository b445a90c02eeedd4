//===- Pooling.td - Reductions over windows ---------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_POOLING_TD
#define MIL_DIALECT_OPS_POOLING_TD

include "dialect/ElementTypes.td"

class MIL_PoolOp<string mnemonic, list<MIL_Param> options = []>
    : MIL_Op<mnemonic,
             [Data<"x", Floats>, Ints<"kernel_sizes">,
              Ints<"strides", optional = 1>, Str<"pad_type">,
              Ints<"pad", optional = 1>, Bool<"ceil_mode", "false">] # options> {
  let description = [{
    Windows are placed and padded as in `conv`. `ceil_mode` adds a last window
    that overhangs the input, unless it would start in the padding.

    - (C1) `x` is `[N, C, D...]` with 1 to 3 spatial axes.
    - (C2) `kernel_sizes` and `strides` are positive, one for each spatial axis,
      and the window fits the padded input.
  }];
}

def MIL_AvgPoolOp : MIL_PoolOp<"avg_pool",
    [Bool<"exclude_padding_from_average", "false">]> {
  let summary = "The mean of each window";
  let description = [{
    As the other pools. The divisor counts the whole window, the overhang of
    `ceil_mode` too, or with `exclude_padding_from_average` only the input.

    - (C1) Those of `max_pool` hold.
  }];
}

def MIL_L2PoolOp : MIL_PoolOp<"l2_pool"> {
  let summary = "The Euclidean norm of each window";
}

def MIL_MaxPoolOp : MIL_PoolOp<"max_pool"> {
  let summary = "The largest element of each window";
}

#endif // MIL_DIALECT_OPS_POOLING_TD
