//===- Compression.td - Compressed constants --------------*- tablegen -*-===//

#ifndef MIL_DIALECT_OPS_COMPRESSION_TD
#define MIL_DIALECT_OPS_COMPRESSION_TD

include "dialect/ElementTypes.td"

defvar Entries = "fp16 fp32 int8 uint8";
defvar Quantized = Entries # " ios18:int4 ios18:uint4";
defvar PaletteIndices =
    "uint8 ios18:uint1 ios18:uint2 ios18:uint3 ios18:uint4 ios18:uint6";
defvar PackedShape = Ints<"shape", optional = 1, types = "uint32",
                          until = "ios18">;
defvar VectorAxis = Int<"vector_axis", optional = 1, since = "ios18">;

class Stored<string name, string types, bit optional = 0>
    : Data<name, types, optional = optional, constant = 1>;

class MIL_ConstexprOp<string mnemonic, list<MIL_Param> params,
                      list<string> opsets>
    : MIL_Op<mnemonic, params, opsets, [Pure, MIL_Constexpr]>;

def MIL_ConstexprAffineDequantizeOp : MIL_ConstexprOp<"constexpr_affine_dequantize",
    [Stored<"quantized_data", "int8 uint8">,
     Stored<"zero_point", "int8 uint8 fp32">, Stored<"scale", Floats>,
     Int<"axis">], ["ios16"]> {
  let summary = "A constant stored as 8-bit integers";
  let description = [{
    Gives `scale * (quantized_data - zero_point)`, in the element type of
    `scale`.

    - (C1) `scale` and `zero_point` are scalars, or vectors along `axis`.
  }];
}

def MIL_ConstexprBlockwiseShiftScaleOp : MIL_ConstexprOp<"constexpr_blockwise_shift_scale",
    [Stored<"data", Quantized>, Stored<"scale", Floats>,
     Stored<"offset", Quantized, 1>], ["ios18"]> {
  let summary = "A constant with a scale for each block";
  let description = [{
    Gives `scale * (data - offset)`, in the element type of `scale`. Along each
    axis, one scale serves `extent(data) / extent(scale)` neighbouring elements.

    - (C1) `scale` has the rank of `data`, and its extents divide those of
      `data`.
    - (C2) `offset` has the shape of `scale`.
  }];
}

def MIL_ConstexprCastOp : MIL_ConstexprOp<"constexpr_cast",
    [Stored<"source_val", "fp16">, Str<"output_dtype">], ["ios16", "ios18"]> {
  let summary = "An fp32 constant stored as fp16";
  let description = [{
    - (C1) `output_dtype` is `fp32`.
  }];
}

def MIL_ConstexprLutToDenseOp : MIL_ConstexprOp<"constexpr_lut_to_dense",
    [Stored<"indices", PaletteIndices>, Stored<"lut", Entries>, PackedShape,
     VectorAxis], ["ios16", "ios18"]> {
  let summary = "A constant stored as indices into palettes";
  let description = [{
    With `shape`, the form before ios18, `lut` is one palette and `indices`
    holds bytes, packed with `log2(size(lut))` bits for each element.

    Without it, `indices` is shaped and has `N` bits, and `lut` is `[G..., 2^N,
    V]`. Along each axis the indices fall into `G` equal groups with a palette
    each. An entry is `V` neighbouring elements along `vector_axis`.

    - (C1) With `shape`, `lut` has 2, 4, 16, 64 or 256 entries, and `indices`
      has just the bytes that the elements need.
    - (C2) Without it, `lut` has that shape, and the groups divide the extents
      of `indices`.
    - (C3) If `V > 1`, `vector_axis` is an axis of `indices`.
  }];
}

def MIL_ConstexprLutToSparseOp : MIL_ConstexprOp<"constexpr_lut_to_sparse",
    [Stored<"indices_mask", "uint1">,
     Stored<"indices_nonzero_data", PaletteIndices>, Stored<"lut", Entries>,
     VectorAxis], ["ios18"]> {
  let summary = "A sparse constant stored as indices into palettes";
  let description = [{
    As `constexpr_lut_to_dense`, for only the elements that the mask keeps. The
    results are operands for `constexpr_sparse_to_dense`.

    - (C1) `indices_nonzero_data` is a vector.
    - (C2) `lut` is `[G..., 2^N, V]`, and the groups divide the extents of the
      mask.
    - (C3) If `V > 1`, `vector_axis` is an axis of the mask.
  }];
  let results = (outs AnyType:$mask, AnyType:$values);
}

def MIL_ConstexprSparseBlockwiseShiftScaleOp : MIL_ConstexprOp<"constexpr_sparse_blockwise_shift_scale",
    [Stored<"data_mask", "uint1">, Stored<"nonzero_data", Quantized>,
     Stored<"scale", Floats>, Stored<"offset", Quantized, 1>], ["ios18"]> {
  let summary = "A sparse constant with a scale for each block";
  let description = [{
    As `constexpr_blockwise_shift_scale`, for only the elements that the mask
    keeps. The results are operands for `constexpr_sparse_to_dense`.

    - (C1) `scale` has the rank of the mask, and its extents divide those of the
      mask.
    - (C2) `offset` has the shape of `scale`.
    - (C3) `nonzero_data` is a vector.
  }];
  let results = (outs AnyType:$mask, AnyType:$values);
}

def MIL_ConstexprSparseToDenseOp : MIL_ConstexprOp<"constexpr_sparse_to_dense",
    [Stored<"nonzero_data", Quantized>, Stored<"mask", "uint8 ios18:uint1">,
     PackedShape], ["ios16", "ios18"]> {
  let summary = "A constant stored without its zeros";
  let description = [{
    The set bits of `mask` take the elements of `nonzero_data`, in row-major
    order.

    - (C1) `nonzero_data` is a vector.
    - (C2) With `shape`, the form before ios18, `mask` has just the bytes that
      hold a bit for each element. Without it, `mask` is uint1 and has the
      result's shape.
  }];
}

#endif // MIL_DIALECT_OPS_COMPRESSION_TD
