//===- Tensor.td - Making and scanning tensors ------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_TENSOR_TD
#define MIL_DIALECT_OPS_TENSOR_TD

include "dialect/ElementTypes.td"

def MIL_BandPartOp : MIL_Op<"band_part",
    [Data<"x", Scalars>, Int<"lower", "-1">, Int<"upper", "-1">]> {
  let summary = "Zeroes a matrix outside a band";
  let description = [{
    In the last two axes, keeps `lower` diagonals below the main one and `upper`
    above it. A negative count keeps them all.

    - (C1) `x` has rank 2 or more.
  }];
}

def MIL_CumsumOp : MIL_Op<"cumsum",
    [Data<"x", Numbers>, Int<"axis", "0">, Bool<"exclusive", "false">,
     Bool<"reverse", "false">]> {
  let summary = "Running sums along an axis";
  let description = [{
    `exclusive` leaves each element out of its own sum, and `reverse` sums from
    the end.

    - (C1) `axis` is an axis of `x`.
  }];
}

def MIL_FillOp : MIL_Op<"fill",
    [Ints<"shape", constant = 0>, Float<"value", "0.0", types = Scalars>]> {
  let summary = "A tensor of one value";
  let description = [{
    The result has the element type of `value`, or fp32 without it.

    - (C1) `shape` is a vector of extents that are not negative.
  }];
}

def MIL_FillLikeOp : MIL_Op<"fill_like",
    [Data<"ref_tensor", Scalars>, Float<"value", "0.0", types = Scalars>],
    ["ios16"]> {
  let summary = "A tensor of one value, shaped as another";
  let description = [{
    The result has the element type of `value`, or fp32 without it.
  }];
}

def MIL_IdentityOp : MIL_Op<"identity", [Any<"x">]> {
  let summary = "Gives its operand";
}

def MIL_NonZeroOp : MIL_Op<"non_zero", [Data<"x", Scalars>]> {
  let summary = "The positions of the elements that are not zero";
  let description = [{
    The result has a row for each, in row-major order, and a column for each
    axis.
  }];
}

def MIL_OneHotOp : MIL_Op<"one_hot",
    [Data<"indices", "int32">, Int<"one_hot_vector_size", constant = 0>,
     Int<"axis", "-1">, Float<"on_value", "1.0", types = Scalars, var = "T">,
     Float<"off_value", "0.0", types = Scalars, var = "T">]> {
  let summary = "Expands each index to a vector";
  let description = [{
    The new `axis` holds `on_value` at the index and `off_value` elsewhere. The
    result has their element type, or int32 without them.

    - (C1) `axis` is an axis of the result.
    - (C2) `one_hot_vector_size` is not negative.
  }];
}

def MIL_Range1dOp : MIL_Op<"range_1d",
    [Float<"start", constant = 0, types = Numbers, var = "T">,
     Float<"end", constant = 0, types = Numbers, var = "T">,
     Float<"step", constant = 0, types = Numbers, var = "T">]> {
  let summary = "Counts from `start` up to, but not including, `end`";
  let description = [{
    - (C1) `step` is not 0, and the length is finite.
  }];
}

def MIL_ShapeOp : MIL_Op<"shape", [Data<"x", Scalars>]> {
  let summary = "The extents of a tensor, as an int32 vector";
}

#endif // MIL_DIALECT_OPS_TENSOR_TD
