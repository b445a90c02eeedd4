//===- Layout.td - Ops that rearrange elements ------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_LAYOUT_TD
#define MIL_DIALECT_OPS_LAYOUT_TD

include "dialect/ElementTypes.td"

class MIL_LayoutOp<string mnemonic, list<MIL_Param> options,
                   list<string> opsets = ["ios15", "ios17"]>
    : MIL_Op<mnemonic, [Data<"x", Movable>] # options, opsets>;

def MIL_ConcatOp : MIL_Op<"concat",
    [Data<"values", Movable, "T", variadic = 1>, Int<"axis">,
     Bool<"interleave", "false">]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    With `interleave`, position `i * N + j` of the result is position `i` of
    value `j`, of `N`. Scalars count as vectors of one element.

    - (C1) There is at least one value, and all have one rank.
    - (C2) `axis` is one of their axes.
    - (C3) Their extents are equal along the other axes, and with `interleave`
      along all.
  }];
}

def MIL_ExpandDimsOp : MIL_LayoutOp<"expand_dims", [Ints<"axes">]> {
  let summary = "Inserts axes of extent 1";
  let description = [{
    - (C1) `axes` are distinct axes of the result.
  }];
}

def MIL_Flatten2dOp : MIL_Op<"flatten2d", [Data<"x", Scalars>,
     Int<"axis", "1">]> {
  let summary = "Reshapes to a matrix";
  let description = [{
    The axes before `axis` become the rows, and the rest the columns.

    - (C1) `-rank(x) <= axis <= rank(x)`.
  }];
}

def MIL_ReshapeOp : MIL_LayoutOp<"reshape",
    [Ints<"shape", constant = 0, types = Positions>]> {
  let summary = "Gives the same elements another shape";
  let description = [{
    An extent of -1 takes what the others leave. One of 0 copies an extent of
    `x`: up to ios16 the ranks must be equal, and from ios17 the shapes align at
    their ends, with 1 beyond the rank of `x`.

    - (C1) `shape` is a vector with at most one -1 and nothing below it.
    - (C2) The number of elements stays.
  }];
}

def MIL_ReshapeLikeOp : MIL_LayoutOp<"reshape_like",
    [Data<"ref_tensors", Movable, variadic = 1>,
     Data<"begins", "int32", variadic = 1, constant = 1>,
     Data<"ends", "int32", variadic = 1, constant = 1>,
     Data<"end_masks", "bool", variadic = 1, constant = 1>], ["ios16",
     "ios17"]> {
  let summary = "Reshapes to extents taken from other tensors";
  let description = [{
    The new shape joins the Python slices
    `shape(ref_tensors[i])[begins[i]:ends[i]]`. Where `end_masks[i]` is true,
    the slice runs to the end.

    - (C1) Each reference has one scalar in each of the three lists.
    - (C2) The number of elements stays.
  }];
}

def MIL_ReverseOp : MIL_LayoutOp<"reverse", [Ints<"axes", optional = 1>]> {
  let summary = "Reverses along `axes`, or along all axes without it";
  let description = [{
    - (C1) `axes` are distinct axes of `x`.
  }];
}

def MIL_ReverseSequenceOp : MIL_LayoutOp<"reverse_sequence",
    [Data<"lengths", Positions>, Int<"seq_axis", "0">,
     Int<"batch_axis", "0">]> {
  let summary = "Reverses the start of each sequence";
  let description = [{
    For position `i` along `batch_axis`, reverses the first `lengths[i]`
    elements along `seq_axis`.

    - (C1) Both are axes of `x`.
    - (C2) `lengths` has an element for each position along `batch_axis`.
  }];
}

def MIL_SqueezeOp : MIL_LayoutOp<"squeeze", [Ints<"axes", optional = 1>]> {
  let summary = "Removes axes of extent 1";
  let description = [{
    Removes those of `axes` whose extent is 1, or without `axes` all such axes.

    - (C1) `axes` are distinct axes of `x`.
  }];
}

def MIL_StackOp : MIL_Op<"stack", [Data<"values", Movable, "T", variadic = 1>,
     Int<"axis">]> {
  let summary = "Joins tensors along a new axis";
  let description = [{
    - (C1) There is at least one value, and all have one shape.
    - (C2) `axis` is an axis of the result.
  }];
}

def MIL_TileOp : MIL_Op<"tile", [Data<"x", Scalars>,
     Ints<"reps", constant = 0>]> {
  let summary = "Repeats a tensor along each axis";
  let description = [{
    - (C1) `reps` has a positive count for each axis of `x`.
  }];
}

def MIL_TransposeOp : MIL_LayoutOp<"transpose", [Ints<"perm">]> {
  let summary = "Permutes the axes";
  let description = [{
    Axis `i` of the result is axis `perm[i]` of `x`.

    - (C1) `perm` names each axis of `x` once.
  }];
}

#endif // MIL_DIALECT_OPS_LAYOUT_TD
