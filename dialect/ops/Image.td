//===- Image.td - Resizing and sampling -------------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_IMAGE_TD
#define MIL_DIALECT_OPS_IMAGE_TD

include "dialect/ElementTypes.td"

defvar Coordinates = !strconcat("fp32 int32 ios16:fp16", NarrowInts);
defvar SamplerParams = [
  Str<"sampling_mode">, Str<"padding_mode">, Float<"padding_value">,
  Str<"coordinates_mode">, Bool<"align_corners">
];
defvar ScaleFactors = [
  Float<"scale_factor_height", "1.0", types = "fp32 int32">,
  Float<"scale_factor_width", "1.0", types = "fp32 int32">
];

def MIL_AffineOp : MIL_Op<"affine",
    [Data<"x", Floats, "T">, Data<"transform_matrix", Floats, "T">,
     Int<"output_height">, Int<"output_width">] # SamplerParams> {
  let summary = "Warps images by affine maps";
  let description = [{
    As `resample`, at the coordinates to which a 2 by 3 matrix sends each output
    pixel's own `(x, y, 1)`.

    - (C1) `x` is `[N, C, H, W]`, and `transform_matrix` is `[N, 6]` or `[1,
      6]`.
    - (C2) The output's extents are positive.
    - (C3) The modes are those of `resample`.
  }];
}

def MIL_ResampleOp : MIL_Op<"resample",
    [Data<"x", Floats>, Data<"coordinates", Coordinates>] # SamplerParams,
    ["ios15", "ios16", "ios17"]> {
  let summary = "Samples images at given points";
  let description = [{
    Each point is an `(x, y)` pair. With `align_corners`, the ends of a
    normalized range are the centres of the outer pixels, and otherwise their
    edges.

    - (C1) `x` is `[N, C, H, W]` and `coordinates` is `[N, Rows, Columns, 2]`.
    - (C2) The result is `[N, C, Rows, Columns]`.
    - (C3) `sampling_mode` is `bilinear` or `nearest`; `padding_mode` is
      `constant`, `border`, `reflection` or `symmetric`; `coordinates_mode` is
      `unnormalized`, `normalized_minus_one_to_one` or `normalized_zero_to_one`.
  }];
}

def MIL_CropResizeOp : MIL_Op<"crop_resize",
    [Data<"x", Floats>, Data<"roi", Floats, optional = 1, until = "ios17">,
     Data<"boxes", "fp16 fp32 uint16", optional = 1, since = "ios17">,
     Data<"box_indices", "int32 uint16", optional = 1, since = "ios17">,
     Int<"target_height", "1">, Int<"target_width", "1">,
     Bool<"normalized_coordinates", "false">, Float<"spatial_scale", "1.0">,
     Str<"box_coordinate_mode", "CORNERS_HEIGHT_FIRST">,
     Str<"sampling_mode", "DEFAULT">,
     Float<"pad_value", "0.0", since = "ios16">], ["ios15", "ios16", "ios17"]> {
  let summary = "Cuts out boxes and resizes them bilinearly";
  let description = [{
    Up to ios16, `roi` holds boxes that each apply to every image, or that start
    with the index of one, and the result is `[Boxes, Images, C, height,
    width]`. From ios17 box `i` applies to image `box_indices[i]`, or to image
    `i`, and the result is `[Boxes, C, height, width]`.

    - (C1) `x` has rank 4, and the target's extents are positive.
    - (C2) `roi` is `[Boxes, 1, 4 or 5, 1, 1]`; or `boxes` is `[Boxes, 4]` and
      `box_indices` is `[Boxes]`.
    - (C3) `sampling_mode` is one of those of `resize_bilinear`.
      `box_coordinate_mode` is `CORNERS_` or `CENTER_SIZE_`, then `HEIGHT_FIRST`
      or `WIDTH_FIRST`.
  }];
}

def MIL_ResizeOp : MIL_Op<"resize",
    [Data<"x", Numbers>,
     Ints<"shape", constant = 0, types = "int32 int16 uint16 uint32">,
     Int<"resized_dims", types = "uint32">, Str<"interpolation_mode", "LINEAR">,
     Str<"sampling_mode", "DEFAULT">], ["ios17"]> {
  let summary = "Resizes the last axes to a shape";
  let description = [{
    The last `resized_dims` axes take the last extents of `shape`, where 0 keeps
    an extent.

    - (C1) `shape` is a vector of extents, with `resized_dims <= size(shape) <=
      rank(x)`.
    - (C2) `interpolation_mode` is `LINEAR` or `NEAREST_NEIGHBOR`.
    - (C3) `sampling_mode` is one of those of `resize_bilinear`.
  }];
}

def MIL_ResizeBilinearOp : MIL_Op<"resize_bilinear",
    [Data<"x", Floats>, Int<"target_size_height", "1">,
     Int<"target_size_width", "1">, Str<"sampling_mode", "DEFAULT">]> {
  let summary = "Resizes the last two axes bilinearly";
  let description = [{
    Output `i` of `m` reads this position among `n` inputs, clamped: `i * n / m`
    for `DEFAULT`; `(i + 0.5) * n / m - 0.5` for `UNALIGN_CORNERS`; `i * (n - 1)
    / (m - 1)` for `STRICT_ALIGN_CORNERS`, and for `ALIGN_CORNERS`, which reads
    the centre if `m` is 1; `(i + 0.5) * max(1, n - 1) / m` for
    `OFFSET_CORNERS`.

    - (C1) `x` has rank 3 or more.
    - (C2) The target's extents are positive.
    - (C3) `sampling_mode` is one of those five.
  }];
}

def MIL_ResizeNearestNeighborOp : MIL_Op<"resize_nearest_neighbor",
    [Data<"x", Floats>, Int<"target_size_height">, Int<"target_size_width">]> {
  let summary = "Resizes the last two axes by copying pixels";
  let description = [{
    - (C1) `x` has rank 3 or more.
    - (C2) The target's extents are positive.
  }];
}

def MIL_UpsampleBilinearOp : MIL_Op<"upsample_bilinear",
    [Data<"x", Floats>] # ScaleFactors # [Bool<"align_corners", "true">,
     Bool<"half_pixel_centers", optional = 1, since = "ios16">], ["ios15",
     "ios16"]> {
  let summary = "Scales the last two axes bilinearly";
  let description = [{
    Each extent becomes `floor(extent * factor)`. `align_corners` lines up the
    centres of the outer pixels, and `half_pixel_centers`, which is its opposite
    unless given, lines up their edges.

    - (C1) `x` has rank 3 or more.
    - (C2) The factors are positive and finite.
  }];
}

def MIL_UpsampleNearestNeighborOp : MIL_Op<"upsample_nearest_neighbor",
    [Data<"x", Floats>] # ScaleFactors> {
  let summary = "Scales the last two axes by copying pixels";
  let description = [{
    Each extent becomes `floor(extent * factor)`.

    - (C1) `x` has rank 3 or more.
    - (C2) The factors are positive and finite.
  }];
}

#endif // MIL_DIALECT_OPS_IMAGE_TD
