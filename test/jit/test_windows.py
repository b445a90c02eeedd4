"""Convolutions and pools on the JIT, wherever their windows meet the padding."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.program import Packed, Program, Type
from support.tools import relative_error, run, tool

rng = np.random.default_rng(0)

# Extents, kernel, strides, dilations, and the padding before and after each axis.
GEOMETRIES = [
    ((9, 37), (3, 3), (1, 1), (1, 1), (1, 1, 1, 1)),
    ((7, 7), (7, 7), (1, 1), (1, 1), (3, 3, 3, 3)),
    ((10, 21), (5, 5), (2, 2), (1, 1), (1, 2, 0, 3)),
    ((6, 9), (3, 3), (1, 1), (4, 12), (4, 4, 12, 12)),
    ((5, 12), (2, 2), (1, 3), (1, 1), (0, 0, 0, 0)),
    ((1, 9), (3, 2), (1, 1), (1, 1), (3, 1, 0, 0)),
    ((9, 1), (3, 1), (1, 1), (1, 1), (1, 1, 0, 0)),
    ((40,), (17,), (1,), (1,), (16, 0)),
    ((30,), (3,), (1,), (40,), (80, 0)),
    ((3, 4, 9), (3, 2, 3), (1, 2, 1), (1, 1, 2), (1, 1, 1, 0, 2, 2)),
]

on_each_cpu = pytest.mark.parametrize(
    ("cpu", "flexible"),
    [("native", False), ("x86-64-v3", True), ("x86-64-v2", False)],
    indirect=["cpu"],
)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def windows_of(x, kernel, strides, dilations, pad, value=0):
    """The axes are batch, channel, outputs, and all the taps as one."""
    x = np.pad(x, [(0, 0), (0, 0), *np.reshape(pad, (-1, 2))], constant_values=value)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    windows = sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[..., *(slice(None, None, step) for step in strides + dilations)]
    return windows.reshape(*windows.shape[: x.ndim], -1).astype(float)


class Cases:
    def __init__(self, flexible=False):
        self.p, self.expected, self.flexible = Program(), {}, flexible

    def type_of(self, array):
        shape = array.shape
        return Type("fp32", (*shape[:2], *[None] * len(shape[2:])) if self.flexible else shape)

    def image(self, channels, extents):
        """An input that lies channels-last, as the result of a convolution does."""
        x = floats(2, channels, *extents)
        last = (0, *range(2, x.ndim), 1)
        shape = [self.type_of(x).shape[axis] for axis in last]
        given = self.p.input(f"x{len(self.p.inputs)}", x.transpose(last).copy(), shape)
        perm = np.argsort(last).astype(np.int32)
        return self.p.op("transpose", self.type_of(x), x=given, perm=perm), x

    def add(self, kind, want, **arguments):
        y = self.p.op(kind, self.type_of(want), **arguments)
        self.p.output(y)
        self.expected[y.name] = want

    def conv(self, geometry, channels, columns, groups=1, palettized=False):
        extents, kernel, strides, dilations, pad = geometry
        given, x = self.image(channels, extents)
        weight = w = floats(columns, channels // groups, *kernel)
        if palettized:
            codes, lut = rng.integers(16, size=w.shape), floats(*[1] * w.ndim, 16, 1)
            w = lut.ravel()[codes]
            indices = self.p.const(Packed("uint4", codes), blob=True)
            weight = self.p.op("constexpr_lut_to_dense", w, indices=indices, lut=lut)
        bias = floats(columns)
        windows = windows_of(x, kernel, strides, dilations, pad)
        want = np.einsum(
            "ngc...k,gock->ngo...",
            windows.reshape(2, groups, -1, *windows.shape[2:]),
            w.reshape(groups, columns // groups, channels // groups, -1),
            optimize=True,
        ).reshape(2, columns, *windows.shape[2:-1])
        want += bias.reshape(-1, *[1] * len(kernel))
        lists = {"strides": strides, "dilations": dilations, "pad": pad}
        lists = {name: np.int32(value) for name, value in lists.items()}
        y = self.p.op("conv", self.type_of(want), x=given, weight=weight, bias=bias,
                      groups=groups, pad_type="custom", **lists)  # fmt: skip
        gate = self.p.op("sigmoid", y, x=y)
        self.add("mul", want / (1 + np.exp(-want)), x=y, y=gate)

    def check(self, tmp_path, *flags):
        """Gives the plan."""
        model = self.p.save(tmp_path / "m.mlmodelc")
        got = run(model, self.p.inputs, *flags)
        errors = {name: relative_error(got[name], want) for name, want in self.expected.items()}
        assert max(errors.values()) < 3e-6, errors
        return tool("mil-run", model, "--emit=plan", *flags).stdout


@on_each_cpu
def test_depthwise(tmp_path, cpu, flexible):
    cases = Cases(flexible)
    for index, geometry in enumerate(GEOMETRIES):
        channels = (16, 300, 19)[index % 3]
        cases.conv(geometry, channels, channels, groups=channels, palettized=index % 4 == 1)
    assert cases.check(tmp_path, cpu).count("launch depthwise") >= len(GEOMETRIES) - flexible


@pytest.mark.parametrize("flexible", [False, True])
def test_pools(tmp_path, flexible):
    cases = Cases(flexible)
    for extents, kernel, strides, _, pad in GEOMETRIES[:3]:
        given, x = cases.image(20, extents)
        arguments = {"x": given, "kernel_sizes": np.int32(kernel), "strides": np.int32(strides)}
        arguments |= {"pad_type": "custom", "pad": np.int32(pad)}
        windows = windows_of(x, kernel, strides, (1, 1), pad, np.nan)
        cases.add("max_pool", np.nanmax(windows, -1), **arguments)
        cases.add("avg_pool", np.nanmean(windows, -1), exclude_padding_from_average=True,
                  **arguments)  # fmt: skip
    assert cases.check(tmp_path).count("launch pool") == 6


@on_each_cpu
def test_products_skip_the_padding(tmp_path, cpu, flexible):
    cases = Cases(flexible)
    for geometry in GEOMETRIES:
        cases.conv(geometry, 66, 20)
    cases.conv(GEOMETRIES[0], 128, 32, groups=2, palettized=True)
    cases.conv(GEOMETRIES[3], 1100, 16)
    cases.check(tmp_path, cpu)


@on_each_cpu
def test_winograd(tmp_path, cpu, flexible):
    cases = Cases(flexible)
    cases.conv(((19, 21), (3, 3), (1, 1), (1, 1), (1, 1, 0, 3)), 133, 150)
    cases.conv(((8, 9), (3, 3), (1, 1), (1, 1), (0, 0, 0, 0)), 48, 64, palettized=True)
    cases.conv(((24, 21), (3, 3), (2, 2), (1, 1), (1, 1, 1, 1)), 96, 80)
    cases.conv(((19, 23), (3, 1), (1, 2), (1, 1), (2, 0, 0, 1)), 64, 64)
    cases.conv(((451,), (3,), (2,), (1,), (0, 0)), 256, 256)
    cases.conv(((14, 14), (3, 3), (1, 1), (1, 1), (1, 1, 1, 1)), 60, 57, groups=3)
    assert cases.check(tmp_path, cpu).count("launch winograd") == 6


@pytest.mark.parametrize("stride", [1, 2])
def test_winograd_keeps_a_nan_within_its_windows(tmp_path, stride):
    cases = Cases()
    given, x = cases.image(128, (21, 21))
    x[0, 3, 7, 8] = x[1, 0, 10, 13] = np.nan
    cases.p.inputs["x0"] = x.transpose(0, 2, 3, 1).copy()
    windows = windows_of(x, (3, 3), (stride, stride), (1, 1), (0, 0, 0, 0))
    w = floats(128, 128, 3, 3)
    want = np.einsum("nchwk,ock->nohw", windows, w.reshape(128, 128, 9), optimize=True)
    cases.add("conv", want, x=given, weight=w, strides=np.int32([stride, stride]))
    model = cases.p.save(tmp_path / "m.mlmodelc")
    assert "launch winograd" in tool("mil-run", model, "--emit=plan").stdout
    [got] = run(model, cases.p.inputs).values()
    np.testing.assert_allclose(got, want, atol=2e-4, equal_nan=True)


def test_few_output_channels(tmp_path, cpu):
    cases = Cases()
    for channels in 16, 64:
        for columns in 1, 2, 3:
            cases.conv(GEOMETRIES[0], channels, columns)
    cases.conv(GEOMETRIES[0], 32, 2, groups=2)
    assert cases.check(tmp_path, cpu).count("launch tiles") == 7


def test_shallow_products_take_several_panels(tmp_path, cpu):
    cases = Cases()
    for columns in 500, 512:
        cases.conv(((35, 33), (1, 1), (1, 1), (1, 1), (0, 0, 0, 0)), 18, columns)
    cases.conv(((35, 33), (3, 3), (1, 1), (30, 30), (30, 30, 30, 30)), 8, 500, palettized=True)
    cases.check(tmp_path, cpu)


def test_padding_that_is_not_zero_is_read(tmp_path):
    cases = Cases()
    given, x = cases.image(64, (6, 6))
    w, pad = floats(16, 64, 3, 3), (1, 1, 1, 1)
    padded = cases.p.op("pad", Type("fp32", (2, 64, 8, 8)), x=given, pad=np.int32(pad),
                        constant_val=np.float32(2))  # fmt: skip
    windows = windows_of(x, (3, 3), (1, 1), (1, 1), pad, 2)
    want = np.einsum("nchwk,ock->nohw", windows, w.reshape(16, 64, 9))
    cases.add("conv", want, x=padded, weight=w)
    cases.check(tmp_path)
