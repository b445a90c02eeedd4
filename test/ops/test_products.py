"""Matrix products, attention, convolutions and pools."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.op_cases import FP32, op_test


@op_test()
def test_products(c):
    for leading, inputs, outputs in (((), 19, 3), ((1, 1), 203, 131), ((2, 7), 67, 70)):
        x, weight, bias = (
            c.floats(*leading, inputs),
            c.floats(outputs, inputs) / 4,
            c.floats(outputs),
        )
        c.add("linear", x @ weight.T + bias, x=x, weight=c.const(weight), bias=c.const(bias))
    c.add("linear", x @ weight.T, x=x, weight=c.const(weight.astype(np.float32)))

    x, y = c.floats(2, 1, 7, 37), c.floats(3, 37, 67)
    for flip_x, flip_y in itertools.product((False, True), repeat=2):
        left, right = x.swapaxes(-1, -2) if flip_x else x, y.swapaxes(-1, -2) if flip_y else y
        c.add("matmul", x @ y, x=left, y=right, transpose_x=flip_x, transpose_y=flip_y)
    c.add("matmul", x @ y[0], x=x, y=c.const(y[0]))
    c.add("matmul", x[0, 0] @ y, x=c.const(x[0, 0]), y=y)
    c.add("matmul", x[0, 0, 0] @ y, x=x[0, 0, 0], y=y)
    c.add("matmul", x @ y[0, :, 0], x=x, y=y[0, :, 0])

    for equation, left, right in (
        ("nchw,nwhu->nchu", (2, 5, 3, 19), (2, 19, 3, 35)),
        ("bkhc,bchq->bkhq", (1, 35, 3, 19), (2, 19, 1, 1)),
        ("chw,whr->chr", (5, 1, 19), (19, 3, 7)),
    ):
        x, y = c.floats(*left), c.floats(*right)
        c.add("einsum", np.einsum(equation, x, y), values=(x, y), equation=equation)


@op_test(variants=[FP32])
def test_integer_products(c):
    x, y, bias = c.ints(5, 19, low=-5000, high=5000), c.ints(7, 19, low=-5000, high=5000), c.ints(7)
    c.add("linear", x @ y.T + bias, x=x, weight=c.const(y), bias=c.const(bias))
    c.add("matmul", x @ y.T, x=x, y=y, transpose_y=True)


@op_test()
def test_attention(c):
    q, k, v = c.floats(2, 3, 7, 19), c.floats(2, 3, 37, 19), c.floats(2, 3, 37, 21)
    keep, bias = c.bools(2, 1, 7, 37), c.floats(7, 37)
    keep[1, 0, 3] = False
    for mask, term in ((None, 0), (keep, np.where(keep, 0, -np.inf)), (bias, bias)):
        weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(19) + term)
        expected = weights / weights.sum(-1, keepdims=True) @ v
        c.add("scaled_dot_product_attention", expected, query=q, key=k, value=v, attn_mask=mask)


def padding(shape, spans, strides, pad_type, pad):
    """A (before, after) pair for each spatial axis."""
    if pad_type in ("valid", "custom"):
        return np.reshape(pad if pad_type == "custom" else [0, 0] * len(shape), (-1, 2))
    totals = np.maximum((-(-np.array(shape) // strides) - 1) * strides + spans - shape, 0)
    pairs = np.stack([totals // 2, totals - totals // 2], 1)
    return pairs if pad_type == "same" else pairs[:, ::-1]


def windows(x, kernel, fill, strides=None, dilations=None, pad_type="valid", pad=None):
    """[N, C, outputs..., taps...]"""
    strides, dilations = (np.array(v or [1] * len(kernel)) for v in (strides, dilations))
    spans = (np.array(kernel) - 1) * dilations + 1
    pairs = padding(x.shape[2:], spans, strides, pad_type, pad)
    padded = np.pad(x, [(0, 0), (0, 0), *pairs], constant_values=fill)
    view = sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
    return view[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def convolve(x, weight, groups=1, **options):
    rank = x.ndim - 2
    outputs, taps = "dhw"[:rank], "ijk"[:rank]
    patches = np.split(windows(x, weight.shape[2:], 0, **options), groups, 1)
    parts = zip(patches, np.split(weight, groups), strict=True)
    equation = f"nc{outputs}{taps},oc{taps}->no{outputs}"
    return np.concatenate([np.einsum(equation, *part) for part in parts], 1)


def along_channels(vector, rank):
    return vector.reshape(-1, *[1] * (rank - 2))


@op_test()
def test_conv(c):
    for shape, kernel, options in (
        ((2, 5, 37), (7, 5, 3), {"strides": [2], "pad_type": "same"}),
        ((1, 6, 20), (6, 1, 4), {"groups": 6, "pad_type": "same_lower"}),
        ((1, 35, 1, 19), (37, 35, 1, 1), {}),
        ((1, 35, 1, 1), (67, 35, 1, 1), {"pad": [1, 1, 1, 1]}),
        ((2, 4, 9, 21), (6, 2, 3, 2), {"groups": 2, "dilations": [2, 3], "pad_type": "same"}),
        (
            (1, 3, 9, 21),
            (19, 3, 3, 3),
            {"strides": [2, 3], "pad_type": "custom", "pad": [0, 2, 3, 1]},
        ),
        ((1, 4, 8, 19), (8, 1, 3, 3), {"groups": 4, "strides": [2, 1], "pad_type": "same"}),
        ((1, 2, 4, 5, 7), (3, 2, 2, 3, 2), {"strides": [1, 2, 2], "pad_type": "same"}),
    ):
        x, weight, bias = c.floats(*shape), c.floats(*kernel), c.floats(kernel[0])
        expected = convolve(x, weight, **options) + along_channels(bias, x.ndim)
        c.add("conv", expected, x=x, weight=c.const(weight), bias=c.const(bias), **options)
    x, weight = c.floats(1, 3, 6, 19), c.floats(4, 3, 2, 2)
    c.add("conv", convolve(x, weight), x=x, weight=c.fixed(weight))

    levels, scale = (
        c.ints(4, 3, 2, 2, low=0, high=256, dtype=np.uint8),
        np.array([1, 2, 3, 4]) / 256,
    )
    expected = convolve(x, levels * scale[:, None, None, None] - 0.5)
    quantized = {"weight": c.const(levels), "quant_scale": c.const(scale), "quant_bias": -0.5}
    c.add("conv_quantized", expected, x=x, quantization_type="linear", **quantized)


def spread(x, weight, strides, dilations, groups):
    """The whole transposed convolution: each tap adds a strided copy of the input."""
    inputs, kernel = np.array(x.shape[2:]), weight.shape[2:]
    extents = (inputs - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    y = np.zeros((len(x), weight.shape[1] * groups, *extents))
    parts = zip(
        np.split(x, groups, 1), np.split(weight, groups), np.split(y, groups, 1), strict=True
    )
    for (x_part, weight_part, y_part), tap in itertools.product(parts, np.ndindex(kernel)):
        starts = np.multiply(tap, dilations)
        where = map(slice, starts, starts + (inputs - 1) * strides + 1, strides)
        y_part[(..., *where)] += np.einsum("nc...,co->no...", x_part, weight_part[(..., *tap)])
    return y


@op_test()
def test_conv_transpose(c):
    # `cut` is what each axis of the whole result loses; a negative amount adds zeros.
    for shape, kernel, strides, dilations, groups, options, cut in (
        ((2, 3, 19), (3, 5, 4), [3], [1], 1, {}, [0, 0]),
        (
            (1, 4, 5, 9),
            (4, 3, 3, 2),
            [2, 1],
            [1, 2],
            2,
            {"pad_type": "custom", "pad": [1, 0, 2, 1]},
            [1, 0, 2, 1],
        ),
        ((1, 3, 5, 9), (3, 2, 3, 4), [2, 2], [1, 1], 1, {"pad_type": "same"}, [0, 1, 1, 1]),
        (
            (1, 3, 5),
            (3, 1, 3),
            [2],
            [1],
            3,
            {"pad_type": "custom", "pad": [1, 1], "output_shape": [1, 3, 10]},
            [1, 0],
        ),
        ((1, 2, 5), (2, 2, 2), [3], [1], 1, {"output_shape": [1, 2, 15]}, [0, -1]),
        ((1, 2, 3, 2, 4), (2, 3, 2, 2, 3), [1, 2, 2], [1, 1, 1], 1, {}, [0] * 6),
    ):
        x, weight, bias = c.floats(*shape), c.floats(*kernel), c.floats(kernel[1] * groups)
        y = spread(x, weight, strides, dilations, groups)
        for axis, (before, after) in enumerate(np.reshape(cut, (-1, 2)), 2):
            longer = np.concatenate([y, 0 * y], axis)
            y = longer.take(range(before, y.shape[axis] - after), axis)
        options |= {"strides": strides, "dilations": dilations, "groups": groups}
        expected = y + along_channels(bias, x.ndim)
        c.add(
            "conv_transpose", expected, x=x, weight=c.const(weight), bias=c.const(bias), **options
        )


@op_test()
def test_pools(c):
    for shape, kernel, options in (
        ((2, 3, 37), [4], {"strides": [3], "pad_type": "same_lower"}),
        ((1, 2, 7, 21), [3, 2], {"strides": [2, 1], "pad_type": "custom", "pad": [1, 2, 0, 1]}),
        ((1, 2, 4, 5, 7), [2, 3, 2], {"pad_type": "same"}),
    ):
        x = c.floats(*shape)
        view, taps = windows(x, kernel, np.nan, **options), tuple(range(-len(kernel), 0))
        options |= {"x": x, "kernel_sizes": kernel}
        c.add("max_pool", np.nanmax(view, taps), **options)
        c.add("avg_pool", np.nansum(view, taps) / np.prod(kernel), **options)
        c.add("avg_pool", np.nanmean(view, taps), exclude_padding_from_average=True, **options)
        if len(kernel) < 3:
            c.add("l2_pool", np.sqrt(np.nansum(view**2, taps)), **options)

    # The last window overhangs the padding, and the overhang counts as padding does.
    x = -np.arange(1.0, 7).reshape(1, 1, 6)
    options = {"kernel_sizes": [3], "strides": [2], "pad_type": "custom", "pad": [1, 1]}
    c.add("max_pool", np.array([[[-1.0, -2, -4, -6]]]), x=x, ceil_mode=True, **options)
    c.add("avg_pool", np.array([[[-1.0, -3, -5, -2]]]), x=x, ceil_mode=True, **options)
    options["exclude_padding_from_average"] = True
    c.add("avg_pool", np.array([[[-1.5, -3, -5, -6]]]), x=x, ceil_mode=True, **options)

    # What Core ML is reported to give in apple/coremltools#2844.
    x = np.arange(49.0).reshape(1, 1, 7, 7)
    reported = np.array([[[[4, 7, 4.75], [25, 28, 15.25], [21.25, 22.75, 12]]]])
    options = {"kernel_sizes": [2, 2], "strides": [3, 3], "pad_type": "valid"}
    c.add("avg_pool", reported, x=x, ceil_mode=True, **options)
