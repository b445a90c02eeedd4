//===- Reduction.td - Reductions along axes ---------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_REDUCTION_TD
#define MIL_DIALECT_OPS_REDUCTION_TD

include "dialect/ElementTypes.td"

class MIL_ReduceOp<string mnemonic>
    : MIL_Op<mnemonic, [Data<"x", Numbers>, Ints<"axes", optional = 1>,
                        Bool<"keep_dims", "false">]> {
  let description = [{
    Reduces along `axes`, or along all axes without it. With `keep_dims` the
    reduced axes stay, with extent 1.

    - (C1) `axes` are distinct axes of `x`.
  }];
}

class MIL_ArgReduceOp<string mnemonic>
    : MIL_Op<mnemonic,
             [Data<"x", Numbers>, Int<"axis", "-1">, Bool<"keep_dims", "false">,
              Str<"output_dtype", "int32", since = "ios17">],
             ["ios15", "ios17"]> {
  let description = [{
    Searches along `axis`, which `keep_dims` keeps with extent 1. MIL does not
    say which of several equal elements is chosen.

    - (C1) `axis` is an axis of `x`.
    - (C2) `output_dtype` is `int32` or `uint16`.
  }];
}

def MIL_ReduceArgmaxOp : MIL_ArgReduceOp<"reduce_argmax"> {
  let summary = "The position of the largest element";
}

def MIL_ReduceArgminOp : MIL_ArgReduceOp<"reduce_argmin"> {
  let summary = "The position of the smallest element";
}

def MIL_ReduceL1NormOp : MIL_ReduceOp<"reduce_l1_norm"> {
  let summary = "Computes `sum(abs(x))`";
}

def MIL_ReduceL2NormOp : MIL_ReduceOp<"reduce_l2_norm"> {
  let summary = "Computes `sqrt(sum(x * x))`";
}

def MIL_ReduceLogSumOp : MIL_ReduceOp<"reduce_log_sum"> {
  let summary = "Computes `log(sum(x))`";
}

def MIL_ReduceLogSumExpOp : MIL_ReduceOp<"reduce_log_sum_exp"> {
  let summary = "Computes `log(sum(exp(x)))`";
}

def MIL_ReduceMaxOp : MIL_ReduceOp<"reduce_max"> {
  let summary = "The largest element";
}

def MIL_ReduceMeanOp : MIL_ReduceOp<"reduce_mean"> {
  let summary = "The arithmetic mean";
}

def MIL_ReduceMinOp : MIL_ReduceOp<"reduce_min"> {
  let summary = "The smallest element";
}

def MIL_ReduceProdOp : MIL_ReduceOp<"reduce_prod"> {
  let summary = "The product of the elements";
}

def MIL_ReduceSumOp : MIL_ReduceOp<"reduce_sum"> {
  let summary = "The sum of the elements";
}

def MIL_ReduceSumSquareOp : MIL_ReduceOp<"reduce_sum_square"> {
  let summary = "Computes `sum(x * x)`";
}

#endif // MIL_DIALECT_OPS_REDUCTION_TD
