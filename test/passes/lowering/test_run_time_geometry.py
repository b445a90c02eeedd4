"""The lowering's formulas for run-time extents agree with the reference evaluator.

The lowering computes windows, slices and shapes with emitted code where a type leaves an extent
open, and folds them where it does not. Each test draws seeded parameters and tries both.
"""

import numpy as np
import pytest

from support import LONG_CHECKS, Program, Type, run, tool

DRAWS = 60 if LONG_CHECKS else 8
PAD_TYPES = ["valid", "same", "same_lower", "custom"]


class Drawer:
    def __init__(self, is_open):
        self.rng = np.random.default_rng(0)
        self.program = Program()
        self.is_open = is_open

    def ints(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def pick(self, options):
        return options[self.ints(0, len(options) - 1)]

    def input(self, array, shape=None):
        return self.program.input(f"in{len(self.program.inputs)}", array, shape)

    def floats(self, *shape):
        array = self.rng.normal(size=shape).astype(np.float32)
        return self.input(array, [None] * len(shape) if self.is_open else None)

    def parameter(self, values):
        return self.input(values) if self.is_open else values

    def add(self, kind, rank, dtype="fp32", /, **arguments):
        result = self.program.op(kind, Type(dtype, [None] * rank), **arguments)
        self.program.output(result)
        return result


def windows(d):
    count = d.ints(1, 2)
    pad_type = d.pick(PAD_TYPES)
    pad = d.ints(0, 1, 2 * count) if pad_type == "custom" else None
    options = {"strides": d.ints(1, 3, count), "pad_type": pad_type, "pad": pad}
    return d.ints(5, 9, count), d.ints(2, 3, count), options


def conv(d):
    extents, kernel, options = windows(d)
    groups = d.ints(1, 2)
    options |= {"groups": groups, "dilations": d.ints(1, 2, len(kernel))}
    x = d.floats(2, 2 * groups, *extents)
    d.add("conv", len(kernel) + 2, x=x, weight=d.floats(3 * groups, 2, *kernel), **options)
    weight = d.floats(2 * groups, 3, *kernel)
    d.add("conv_transpose", len(kernel) + 2, x=x, weight=weight, **options)


def pool(d):
    extents, kernel, options = windows(d)
    options |= {"x": d.floats(1, 2, *extents), "kernel_sizes": kernel}
    options["ceil_mode"] = options["pad_type"] == "valid" and d.pick([False, True])
    d.add("max_pool", len(kernel) + 2, **options)
    excludes = d.pick([False, True])
    d.add("avg_pool", len(kernel) + 2, exclude_padding_from_average=excludes, **options)


def slices(d):
    extents, begin, end = d.ints(1, 7, 2), d.ints(-9, 9, 2), d.ints(-9, 9, 2)
    stride = [d.pick([-3, -1, 1, 2]) for _ in extents]
    masks = [[d.pick([False, True, True]) for _ in extents] for _ in range(2)]
    options = {"x": d.floats(*extents), "begin": d.parameter(begin), "end": d.parameter(end)}
    options |= {"stride": stride, "begin_mask": masks[0], "end_mask": masks[1]}
    part = d.add("slice_by_index", 2, **options)
    d.add("slice_update", 2, update=d.add("exp", 2, x=part), **options)


def broadcasts(d):
    shape = d.ints(2, 4, 3)
    x, y = (d.floats(*(d.pick([1, n]) for n in shape[start:])) for start in (0, d.ints(0, 2)))
    d.add("sub", 3, x=x, y=y)
    batch = [[d.pick([1, n]) for n in shape[:2]] for _ in range(2)]
    d.add("matmul", 4, x=d.floats(*batch[0], 2, 3), y=d.floats(*batch[1], 3, 5))


def reshapes(d):
    factors = d.ints(1, 3, 4)
    x = d.floats(factors[0] * factors[1], *factors[2:])
    shape = [factors[0], factors[1] * factors[2], factors[3]]
    shape[d.ints(0, 1)] = -1
    shape[2] = d.pick([0, shape[2]])
    turned = d.add(
        "transpose", 3, x=d.add("reshape", 3, x=x, shape=d.parameter(shape)), perm=[2, 0, 1]
    )
    d.add("tile", 3, x=turned, reps=d.parameter(d.ints(1, 2, 3)))


def resizes(d):
    x = d.floats(1, *d.ints(1, 6, 2))
    modes = [
        "DEFAULT",
        "ALIGN_CORNERS",
        "STRICT_ALIGN_CORNERS",
        "OFFSET_CORNERS",
        "UNALIGN_CORNERS",
    ]
    options = {"x": x, "shape": d.parameter(d.ints(0, 9, 2)), "resized_dims": np.uint32(2)}
    for interpolation in ("LINEAR", "NEAREST_NEIGHBOR"):
        d.add("resize", 3, interpolation_mode=interpolation, sampling_mode=d.pick(modes), **options)
    factors = {f"scale_factor_{axis}": d.pick([1.3, 2.0, 3.0]) for axis in ("height", "width")}
    d.add("upsample_nearest_neighbor", 3, x=x, **factors)


def compare(d, folder):
    model = d.program.save(folder / "m.mlmodelc")
    tool("mil-opt", model, "--convert-mil-to-linalg")  # Verifies the IR, which the JIT does not.
    actual = run(model, d.program.inputs)
    for name, expected in run(model, d.program.inputs, engine="reference").items():
        np.testing.assert_allclose(actual[name], expected, 2e-5, 2e-5, err_msg=name, strict=True)


both_ways = pytest.mark.parametrize("is_open", [False, True], ids=["static", "open"])


@both_ways
@pytest.mark.parametrize("draw", [conv, pool, slices, broadcasts, reshapes, resizes])
def test_drawn_geometry(tmp_path, draw, is_open):
    d = Drawer(is_open)
    for _ in range(DRAWS):
        draw(d)
    compare(d, tmp_path)


def test_nearest_sampling_rounds_ties_away_from_zero(tmp_path):
    p = Program()
    x = np.float32([1, 2, 3, 4]).reshape(1, 1, 1, 4)
    points = np.float32([[across, 0] for across in (-0.5, 0.5, 1.5, 2.5, 0.49999997)])
    options = {
        "sampling_mode": "nearest",
        "coordinates_mode": "unnormalized",
        "align_corners": True,
    }
    options |= {"padding_mode": "constant", "padding_value": 9.0}
    options |= {"x": p.input("x", x), "coordinates": p.input("points", points[None, None])}
    p.output(p.op("resample", Type("fp32", [1, 1, 1, 5]), name="y", **options))
    y = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)["y"]
    assert y.ravel().tolist() == [9, 2, 3, 4, 1]


@both_ways
def test_empty_tensors(tmp_path, is_open):
    d = Drawer(is_open)
    rows = d.floats(4, 3)
    x = d.add("slice_by_size", 2, x=rows, begin=[1, 0], size=d.parameter([0, 3]))
    picks = d.add("cast", 1, "int32", x=d.add("reduce_max", 1, x=x, axes=[1]), dtype="int32")
    d.add("reduce_sum", 1, x=x, axes=[0])
    d.add("matmul", 2, x=x, y=x, transpose_x=True)
    d.add("softmax", 2, x=x)
    d.add("concat", 2, values=[x, rows, x], axis=0)
    d.add("pad", 2, x=x, pad=[1, 1, 0, 2], constant_val=5.0)
    d.add("reshape", 3, x=x, shape=[-1, 1, 3])
    d.add("reverse", 2, x=x)
    d.add("cumsum", 2, x=x)
    d.add("argsort", 2, "int32", x=x, axis=0)
    d.add("non_zero", 2, "int32", x=x)
    d.add("gather", 2, x=rows, indices=picks, validate_indices=True)
    d.add("scatter", 2, data=rows, indices=picks, updates=x)
    compare(d, tmp_path)
