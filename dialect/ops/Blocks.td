//===- Blocks.td - Moves between space and depth ----------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_BLOCKS_TD
#define MIL_DIALECT_OPS_BLOCKS_TD

include "dialect/ElementTypes.td"

def MIL_DepthToSpaceOp : MIL_Op<"depth_to_space", [Data<"x", Floats>,
     Int<"block_size">]> {
  let summary = "Moves channels into square blocks of pixels";
  let description = [{
    With `b` for `block_size`, `result[n, c, h * b + i, w * b + j]` is `x[n, (i
    * b + j) * C + c, h, w]`, where the result has `C` channels.

    - (C1) `x` has rank 4, and the block size is positive.
    - (C2) Its square divides the channels.
  }];
}

def MIL_SpaceToDepthOp : MIL_Op<"space_to_depth", [Data<"x", Floats>,
     Int<"block_size">]> {
  let summary = "The inverse of `depth_to_space`";
  let description = [{
    - (C1) `x` has rank 4, and the block size is positive.
    - (C2) It divides the height and the width.
  }];
}

def MIL_PixelShuffleOp : MIL_Op<"pixel_shuffle", [Data<"x", Floats>,
     Int<"upscale_factor">]> {
  let summary = "Moves neighbouring channels into square blocks of pixels";
  let description = [{
    With `b` for `upscale_factor`, `result[n, c, h * b + i, w * b + j]` is `x[n,
    (c * b + i) * b + j, h, w]`.

    - (C1) `x` has rank 4, and the factor is positive.
    - (C2) Its square divides the channels.
  }];
}

def MIL_PixelUnshuffleOp : MIL_Op<"pixel_unshuffle",
    [Data<"x", Floats>, Int<"downscale_factor", types = "uint32">], ["ios16"]> {
  let summary = "The inverse of `pixel_shuffle`";
  let description = [{
    - (C1) `x` has rank 4, and the factor is positive.
    - (C2) It divides the height and the width.
  }];
}

def MIL_SpaceToBatchOp : MIL_Op<"space_to_batch",
    [Data<"x", Floats>, Ints<"block_shape">, Ints<"paddings">]> {
  let summary = "Moves blocks of pixels into the batch";
  let description = [{
    Pads the height and the width with zeros. With `(p, q)` for `block_shape`,
    `result[(i * q + j) * N + n, c, h, w]` is then `padded[n, c, h * p + i, w *
    q + j]`.

    - (C1) `x` has rank 4, `block_shape` has two positive extents, and
      `paddings` has two (before, after) pairs that are not negative.
    - (C2) The block divides the padded height and width.
  }];
}

def MIL_BatchToSpaceOp : MIL_Op<"batch_to_space",
    [Data<"x", Floats>, Ints<"block_shape">, Ints<"crops">]> {
  let summary = "The inverse of `space_to_batch`";
  let description = [{
    - (C1) `x` has rank 4, `block_shape` has two positive extents, and `crops`
      has two (before, after) pairs that are not negative.
    - (C2) The block's size divides the batch, and the crops fit.
  }];
}

#endif // MIL_DIALECT_OPS_BLOCKS_TD
