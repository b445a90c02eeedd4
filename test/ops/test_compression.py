"""Compressed constants, which are exact, and quantization."""

import numpy as np

from support import Packed
from support.op_cases import FP16, FP32, op_test


def expand(blocks, shape):
    """Repeats each element over its block."""
    for axis, extent in enumerate(shape):
        blocks = blocks.repeat(extent // blocks.shape[axis], axis)
    return blocks


def look_up(indices, lut):
    """[indices..., V]"""
    return np.take_along_axis(expand(lut, indices.shape), indices[..., None, None], -2)[..., 0, :]


def as_bytes(bits, values):
    return np.frombuffer(Packed(f"uint{bits}", values).tobytes(), np.uint8)


def add_older(c, kind, expected, **parameters):
    """Before ios18, the parameters are attributes."""
    attributes = {k: c.typed(v) if isinstance(v, np.ndarray) else v for k, v in parameters.items()}
    (result,) = c.program.ops(kind, [c.type(expected)], attributes=attributes)
    c.expect(result, expected, exact=True)


@op_test("ios16", variants=[FP32, FP16])
def test_older_forms(c):
    shape = np.uint32([3, 37])
    for bits in (1, 2, 4, 6, 8):
        indices, lut = c.ints(3, 37, low=0, high=2**bits), c.floats(2**bits)
        add_older(
            c,
            "constexpr_lut_to_dense",
            lut[indices],
            indices=as_bytes(bits, indices),
            lut=lut,
            shape=shape,
        )
    x, mask = c.floats(3, 37), c.bools(3, 37)
    add_older(
        c,
        "constexpr_sparse_to_dense",
        np.where(mask, x, 0),
        nonzero_data=x[mask],
        mask=as_bytes(1, mask),
        shape=shape,
    )
    half = x.astype(np.float16)
    add_older(c, "constexpr_cast", half.astype(np.float32), source_val=half, output_dtype="fp32")

    data, scale = c.ints(3, 37, low=-128, high=128, dtype=np.int8), c.floats(37)
    expected = (data - 100.0) * scale
    add_older(
        c,
        "constexpr_affine_dequantize",
        expected,
        quantized_data=data,
        zero_point=np.int8(100),
        scale=scale,
        axis=-1,
    )
    data, zero = data.view(np.uint8), np.uint8([0, 128, 255])
    expected = (data - zero[:, None].astype(float)) * scale[0]
    add_older(
        c,
        "constexpr_affine_dequantize",
        expected,
        quantized_data=data,
        zero_point=zero,
        scale=np.array(scale[0]),
        axis=0,
    )


@op_test(variants=[FP32, FP16])
def test_palettes(c):
    for bits, groups in (
        (1, (1, 1, 1)),
        (2, (6, 1, 1)),
        (3, (1, 5, 1)),
        (4, (2, 7, 1)),
        (6, (3, 1, 1)),
        (8, (2, 1, 1)),
    ):
        indices, lut = c.ints(6, 35, 1, low=0, high=2**bits), c.floats(*groups, 2**bits, 1)
        packed = Packed(f"uint{bits}", indices)
        c.add(
            "constexpr_lut_to_dense",
            look_up(indices, lut)[..., 0],
            exact=True,
            indices=packed,
            lut=c.const(lut),
        )

    indices, lut = c.ints(4, 19, low=0, high=16), c.floats(2, 1, 16, 3)
    vectors, given = (
        look_up(indices, lut),
        {"indices": Packed("uint4", indices), "lut": c.const(lut)},
    )
    c.add("constexpr_lut_to_dense", vectors.reshape(4, 57), exact=True, vector_axis=-1, **given)
    c.add(
        "constexpr_lut_to_dense",
        vectors.swapaxes(1, 2).reshape(12, 19),
        exact=True,
        vector_axis=0,
        **given,
    )

    # A palette of integers, which a second op scales.
    levels, scale = c.ints(1, 1, 16, 1, low=-128, high=128, dtype=np.int8), c.floats(4, 1)
    data = look_up(indices, levels)[..., 0]
    decoded = c.program.op("constexpr_lut_to_dense", data, indices=given["indices"], lut=levels)
    c.add(
        "constexpr_blockwise_shift_scale",
        data * scale,
        exact=True,
        data=decoded,
        scale=c.const(scale),
    )


@op_test(variants=[FP32, FP16])
def test_blockwise(c):
    for dtype, low, high, groups in (
        ("int4", -8, 8, (6, 5)),
        ("uint4", 0, 16, (1, 35)),
        ("int8", -128, 128, (3, 1)),
        ("uint8", 0, 256, (1, 1)),
    ):
        data, offset = c.ints(6, 35, low=low, high=high), c.ints(*groups, low=low, high=high)
        scale = c.floats(*groups)
        expected = (data - expand(offset, data.shape)) * expand(scale, data.shape)
        given = {
            "data": Packed(dtype, data),
            "offset": Packed(dtype, offset),
            "scale": c.const(scale),
        }
        c.add("constexpr_blockwise_shift_scale", expected, exact=True, **given)
    # The difference is rounded before it is scaled.
    offset = c.floats(1, 1)
    expected = c.rounded(data - offset) * scale
    c.add(
        "constexpr_blockwise_shift_scale",
        expected,
        exact=True,
        **given | {"offset": c.const(offset)},
    )


def densify(c, kind, mask, expected, **arguments):
    like = [Packed("uint1", mask), c.typed(expected[mask])]
    mask_value, values = c.program.ops(kind, like, **arguments)
    c.add(
        "constexpr_sparse_to_dense",
        np.where(mask, expected, 0),
        exact=True,
        mask=mask_value,
        nonzero_data=values,
    )


@op_test(variants=[FP32, FP16])
def test_sparse(c):
    x, mask = c.floats(4, 19), c.bools(4, 19)
    bits = Packed("uint1", mask)
    c.add(
        "constexpr_sparse_to_dense",
        np.where(mask, x, 0),
        exact=True,
        mask=bits,
        nonzero_data=c.const(x[mask]),
    )

    indices = c.ints(4, 19, low=0, high=8)
    given = {"indices_mask": bits, "indices_nonzero_data": Packed("uint3", indices[mask])}
    lut = c.floats(2, 1, 8, 1)
    densify(
        c, "constexpr_lut_to_sparse", mask, look_up(indices, lut)[..., 0], lut=c.const(lut), **given
    )
    lut = c.floats(1, 1, 8, 2)
    expected = look_up(indices, lut).swapaxes(1, 2).reshape(8, 19)
    densify(
        c,
        "constexpr_lut_to_sparse",
        mask.repeat(2, 0),
        expected,
        lut=c.const(lut),
        vector_axis=0,
        **given,
    )

    data, offset, scale = (
        c.ints(4, 19, low=-8, high=8),
        c.ints(4, 1, low=-8, high=8),
        c.floats(4, 1),
    )
    given = {
        "data_mask": bits,
        "nonzero_data": Packed("int4", data[mask]),
        "offset": Packed("int4", offset),
    }
    densify(
        c,
        "constexpr_sparse_blockwise_shift_scale",
        mask,
        (data - offset) * scale,
        scale=c.const(scale),
        **given,
    )


@op_test()
def test_quantization(c):
    x, scale = c.ints(3, 37, low=-400, high=400) / 8, np.array([0.25, 0.5, 1])
    for dtype, zero in (("int8", np.int8([-3, 0, 101])), ("uint8", np.uint8([1, 128, 255]))):
        limits = np.iinfo(dtype)
        levels = np.clip(np.round(x / scale[:, None]) + zero[:, None], limits.min, limits.max)
        given = {"scale": c.const(scale), "zero_point": c.const(zero), "axis": 0}
        c.add("quantize", levels.astype(dtype), input=x, output_dtype=dtype, **given)
        c.add(
            "dequantize",
            (levels - zero[:, None]) * scale[:, None],
            input=levels.astype(dtype),
            **given,
        )
    levels = np.clip(np.round(x * 4), -128, 127).astype(np.int8)
    c.add("quantize", levels, input=x, scale=0.25, output_dtype="int8")
    c.add("dequantize", levels * 0.25, input=levels, scale=0.25)
