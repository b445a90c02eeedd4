//===- Slicing.td - Parts and borders of tensors ----------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_SLICING_TD
#define MIL_DIALECT_OPS_SLICING_TD

include "dialect/ElementTypes.td"

defvar SliceParams = [
  Ints<"begin", constant = 0, types = Positions>,
  Ints<"end", constant = 0, types = Positions>,
  Ints<"stride", optional = 1, types = Positions>, Bools<"begin_mask", 1>,
  Bools<"end_mask", 1>, Bools<"squeeze_mask", 1>
];

def MIL_SliceByIndexOp : MIL_Op<"slice_by_index",
    [Data<"x", Movable>] # SliceParams, ["ios15", "ios17"]> {
  let summary = "Takes a Python slice along each axis";
  let description = [{
    Takes `begin[i]:end[i]:stride[i]` along axis `i`. `begin_mask` and
    `end_mask` omit a bound. `squeeze_mask` takes the one element at `begin[i]`
    and drops the axis.

    - (C1) Each parameter has an element for each axis of `x`, no stride is 0,
      and a squeezed position exists.
  }];
}

def MIL_SliceBySizeOp : MIL_Op<"slice_by_size",
    [Data<"x", Movable>, Ints<"begin", constant = 0, types = Positions>,
     Ints<"size", constant = 0, types = Positions>], ["ios15", "ios17"]> {
  let summary = "Takes `size[i]` elements from `begin[i]` along each axis";
  let description = [{
    A negative `begin` counts from the end, and a size of -1 runs to the end.

    - (C1) `begin` and `size` have an element for each axis of `x`, and the
      slice lies inside it.
  }];
}

def MIL_SliceUpdateOp : MIL_Op<"slice_update",
    [Data<"x", Movable, "T">, Data<"update", Movable, "T">] # SliceParams,
    ["ios18"]> {
  let summary = "Replaces a slice";
  let description = [{
    Gives `x` with `update` in the place that `slice_by_index` would read.

    - (C1) That of `slice_by_index` holds.
    - (C2) `update` has the slice's shape.
  }];
}

def MIL_SlidingWindowsOp : MIL_Op<"sliding_windows",
    [Data<"x", Sortable # " ios17:bool">, Int<"axis">, Int<"size">,
     Int<"stride", "1">], ["ios15", "ios17"]> {
  let summary = "Lists the windows along an axis";
  let description = [{
    Replaces `axis` by two: the windows, `stride` apart, and the `size` elements
    of each.

    - (C1) `axis` is an axis of `x`.
    - (C2) `size` and `stride` are positive, and one window fits.
  }];
}

def MIL_SplitOp : MIL_Op<"split",
    [Data<"x", Scalars>, Int<"num_splits", optional = 1>,
     Ints<"split_sizes", optional = 1>, Int<"axis">]> {
  let summary = "Cuts a tensor along an axis";
  let description = [{
    The parts have the extents `split_sizes`, or else there are `num_splits`
    equal ones.

    - (C1) `axis` is an axis of `x`.
    - (C2) One of the two is given, and it agrees with the number of results.
    - (C3) The parts add up to the extent of the axis.
  }];
  let results = (outs Variadic<AnyType>:$parts);
}

def MIL_PadOp : MIL_Op<"pad",
    [Data<"x", Floats>, Ints<"pad", constant = 0>, Str<"mode", "constant">,
     Float<"constant_val", "0.0">]> {
  let summary = "Adds a border";
  let description = [{
    `pad` holds (before, after) pairs for the last axes, outermost first. The
    border is `constant_val`, a mirror image without the edge (`reflect`), or
    copies of the edge (`replicate`).

    - (C1) `pad` is a vector of at most `rank(x)` pairs, none negative.
    - (C2) `mode` is `constant`, `reflect` or `replicate`.
    - (C3) A reflected border is narrower than its axis.
  }];
}

def MIL_CropOp : MIL_Op<"crop", [Data<"x", Floats>, Ints<"crop_height">,
     Ints<"crop_width">]> {
  let summary = "Removes a border from the last two axes";
  let description = [{
    - (C1) `x` has rank 3 or more.
    - (C2) Each crop is a (before, after) pair that is not negative and fits its
      axis.
  }];
}

#endif // MIL_DIALECT_OPS_SLICING_TD
