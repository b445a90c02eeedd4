//===- Indexing.td - Gathers and scatters -----------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_INDEXING_TD
#define MIL_DIALECT_OPS_INDEXING_TD

include "dialect/ElementTypes.td"

defvar Indices = "int32 ios16:int16 ios16:uint16 ios17:int8 ios17:uint8";
defvar Validate = Bool<"validate_indices", "false", since = "ios17">;

class MIL_GatherFamilyOp<string mnemonic, list<MIL_Param> options>
    : MIL_Op<mnemonic,
             [Data<"x", Sortable>, Data<"indices", Indices>]
                 # options # [Validate],
             ["ios15", "ios16", "ios17"]>;

class MIL_ScatterFamilyOp<string mnemonic, list<MIL_Param> options = []>
    : MIL_Op<mnemonic,
             [Data<"data", Numbers, "T">, Data<"indices", "int32">,
              Data<"updates", Numbers, "T">]
                 # options # [Str<"mode", "add">, Validate],
             ["ios15", "ios17"]>;

def MIL_GatherOp : MIL_GatherFamilyOp<"gather",
    [Int<"axis", "0">, Int<"batch_dims", "0", since = "ios16">]> {
  let summary = "Picks slices along an axis";
  let description = [{
    Replaces `axis` by the axes of `indices`. The first `batch_dims` axes of `x`
    and `indices` go together, and appear once.

    In all gathers and scatters, a negative index counts from the end up to
    ios16. From ios17 it is out of range, which is an error with
    `validate_indices` and otherwise gives an undefined value.

    - (C1) `axis` is an axis of `x`.
    - (C2) `0 <= batch_dims <= min(axis, rank(indices))`, and the batch extents
      are equal.
  }];
}

def MIL_GatherAlongAxisOp : MIL_GatherFamilyOp<"gather_along_axis",
    [Int<"axis", "0">]> {
  let summary = "Picks one element for each index";
  let description = [{
    Each element of the result comes from the same position of `x`, except that
    the index gives the position along `axis`.

    - (C1) `axis` is an axis of `x`.
    - (C2) `indices` has the shape of `x`, apart from that axis.
  }];
}

def MIL_GatherNdOp : MIL_GatherFamilyOp<"gather_nd",
    [Int<"batch_dims", "0", since = "ios16">]> {
  let summary = "Picks slices by tuples of indices";
  let description = [{
    The last axis of `indices` holds positions along the axes of `x` that follow
    the first `batch_dims`.

    - (C1) `0 <= batch_dims < rank(indices)`, and the batch extents are equal.
    - (C2) The tuples are no longer than the axes that remain.
  }];
}

def MIL_ScatterOp : MIL_ScatterFamilyOp<"scatter", [Int<"axis", "0">]> {
  let summary = "Updates slices along an axis";
  let description = [{
    Gives `data` with `updates` combined into the places that `gather` would
    read. With `update`, the last of several for one place wins.

    - (C1) `axis` is an axis of `data`.
    - (C2) `updates` has the shape that the gather would give.
    - (C3) `mode` is `update`, `add`, `sub`, `mul`, `div`, `max` or `min`.
  }];
}

def MIL_ScatterAlongAxisOp : MIL_ScatterFamilyOp<"scatter_along_axis",
    [Int<"axis", "0">]> {
  let summary = "Updates one element for each index";
  let description = [{
    As `scatter`, for the places that `gather_along_axis` would read.

    - (C1) `axis` is an axis of `data`.
    - (C2) `indices` has the shape of `data`, apart from that axis, and
      `updates` that of `indices`.
    - (C3) `mode` is one of those of `scatter`.
  }];
}

def MIL_ScatterNdOp : MIL_ScatterFamilyOp<"scatter_nd"> {
  let summary = "Updates slices by tuples of indices";
  let description = [{
    As `scatter`, for the places that `gather_nd` would read.

    - (C1) `indices` has rank 1 or more.
    - (C2) Its tuples are no longer than the rank of `data`, and `updates` has
      the shape that the gather would give.
    - (C3) `mode` is one of those of `scatter`.
  }];
}

#endif // MIL_DIALECT_OPS_INDEXING_TD
