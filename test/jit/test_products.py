"""Products on the JIT, for each form of weight, each kind of kernel and each instruction set."""

import numpy as np
import pytest

from support.program import Packed, Program, Type
from support.tools import relative_error, run, tool

rng = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def spread(groups, shape):
    """Repeats each entry over its block."""
    for axis, extent in enumerate(shape):
        groups = groups.repeat(extent // groups.shape[axis], axis)
    return groups


def codes_of(name, values):
    return values.astype(name) if name.endswith("8") else Packed(name, values)


def palettized(p, shape, bits, groups, dtype=np.float16):
    codes, lut = rng.integers(2**bits, size=shape), floats(*groups, 2**bits, 1, dtype=dtype)
    dense = np.take_along_axis(spread(lut[..., 0], shape), codes[..., None], -1)[..., 0]
    indices = p.const(codes_of(f"uint{bits}", codes), blob=True)
    return p.op("constexpr_lut_to_dense", dense, indices=indices, lut=lut), dense


def scaled(p, data, values, groups, offset=None, dtype=np.float16):
    scale = (floats(*groups) / 8).astype(dtype)
    shifted = values.astype(np.float32) - (0 if offset is None else spread(offset, values.shape))
    dense = (shifted.astype(np.float32) * spread(scale, values.shape)).astype(dtype)
    if offset is not None:
        offset = codes_of(data.type.dtype, offset)
    weight = p.op("constexpr_blockwise_shift_scale", dense, data=data, scale=scale, offset=offset)
    return weight, dense


def quantized(p, shape, name, groups, has_offset=False, dtype=np.float16):
    span = 2 ** int(name[-1])
    low = 0 if name.startswith("u") else -span // 2
    values = rng.integers(low, low + span, size=shape)
    offset = rng.integers(low, low + span, size=groups) if has_offset else None
    return scaled(p, p.const(codes_of(name, values), blob=True), values, groups, offset, dtype)


def weights(p, columns, depth):
    shape = columns, depth
    for dtype in np.float16, np.float32:
        dense = floats(*shape, dtype=dtype)
        yield p.const(dense, blob=True), dense
    for bits in 1, 2, 3, 4, 6, 8:
        yield palettized(p, shape, bits, (1, 1))
    yield palettized(p, shape, 8, (1, 1), np.float32)
    yield palettized(p, shape, 4, (columns // 2, 1))
    yield palettized(p, shape, 6, (1, 2))
    yield scaled(p, *palettized(p, shape, 4, (1, 1)), (columns, 1))
    yield quantized(p, shape, "int8", (columns, 1))
    yield quantized(p, shape, "uint8", (1, 1), has_offset=True, dtype=np.float32)
    yield quantized(p, shape, "int4", (columns, depth // 20), has_offset=True)
    yield quantized(p, shape, "uint4", (2, depth // 10))


def check(p, expected, tmp_path, *flags, tolerance=3e-6):
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, *flags)
    errors = {name: relative_error(got[name], want) for name, want in expected.items()}
    assert max(errors.values()) < tolerance, errors
    return got


def add_output(p, expected, kind, want, dtype, shape=None, **arguments):
    """Ends in fp32, so that the result is not rounded."""
    shape = shape or want.shape
    y = p.op(kind, Type("fp16" if dtype == np.float16 else "fp32", shape), **arguments)
    y = p.op("cast", Type("fp32", shape), x=y, dtype="fp32")
    p.output(y)
    expected[y.name] = want


def every_weight(rows, shape=None):
    p, expected = Program(), {}
    x = floats(rows, 300, dtype=np.float16)
    inputs = {t: p.input(f"x{t.__name__}", x.astype(t), shape) for t in (np.float16, np.float32)}
    for weight, dense in weights(p, 70, 300):
        want, kind = x.astype(float) @ dense.astype(float).T, dense.dtype.type
        result = shape and (None, 70)
        add_output(p, expected, "linear", want, kind, result, x=inputs[kind], weight=weight)
    return p, expected


@pytest.mark.parametrize("rows", [1, 5, 47])
def test_every_weight_is_decoded_exactly(tmp_path, rows, cpu):
    check(*every_weight(rows), tmp_path, cpu)


@pytest.mark.parametrize("rows", [1, 3, 4])
def test_flexible_rows_choose_their_kernel(tmp_path, rows):
    check(*every_weight(rows, (None, 300)), tmp_path)


@pytest.mark.parametrize("rows", [1, 20])
def test_small_groups_of_palettes(tmp_path, rows, cpu):
    p, expected = Program(), {}
    x = floats(rows, 44, dtype=np.float16)
    inputs = {t: p.input(f"x{t.__name__}", x.astype(t)) for t in (np.float16, np.float32)}
    for bits, group in (4, 1), (4, 2), (4, 4), (4, 8), (1, 1), (2, 1), (3, 2), (6, 4):
        for kind, given in inputs.items():
            columns = 40 if group == 8 else 36
            weight, dense = palettized(p, (columns, 44), bits, (columns // group, 1), kind)
            want = x.astype(float) @ dense.T
            add_output(p, expected, "linear", want, kind, x=given, weight=weight)
    check(p, expected, tmp_path, cpu)


def plan_of(tmp_path, *flags):
    """The plan of the model that `check` saved."""
    return tool("mil-run", tmp_path / "m.mlmodelc", "--emit=plan", *flags).stdout


def check_in_integers(p, expected, tmp_path, cpu):
    got = check(p, expected, tmp_path, cpu, "--precision=fast", tolerance=3e-4)
    assert plan_of(tmp_path, cpu, "--precision=fast").count("launch tiles_int16") == len(expected)
    return got


def test_fast_precision_is_as_close_as_fp16(tmp_path, integer_cpu):
    check_in_integers(*every_weight(47, (None, 300)), tmp_path, integer_cpu)


@pytest.mark.parametrize("rows", [2, 40])
def test_fast_precision_takes_a_flexible_depth(tmp_path, rows, integer_cpu):
    p, expected = Program(), {}
    x = floats(rows, 3, 32)
    extents = p.input("extents", np.int32([rows, -1]))
    joined = p.op(
        "reshape", Type("fp32", (None, None)), x=p.input("x", x, (None, 3, 32)), shape=extents
    )
    weight, dense = quantized(p, (40, 96), "int8", (40, 1), dtype=np.float32)
    want = x.reshape(rows, 96).astype(float) @ dense.T
    add_output(p, expected, "linear", want, np.float32, (None, 40), x=joined, weight=weight)
    check_in_integers(p, expected, tmp_path, integer_cpu)


@pytest.mark.parametrize("gain", [1, 1e-7, 1e7])
def test_fast_precision_rounds_a_large_palette_within_range(tmp_path, gain, cpu):
    p, expected = Program(), {}
    x, codes, lut = floats(1, 64), rng.integers(256, size=(20, 64)), floats(256) * np.float32(gain)
    indices = p.const(codes.astype(np.uint8), blob=True)
    weight = p.op(
        "constexpr_lut_to_dense", lut[codes], indices=indices, lut=lut.reshape(1, 1, 256, 1)
    )
    want = x.astype(float) @ lut[codes].T
    add_output(p, expected, "linear", want, np.float32, x=p.input("x", x), weight=weight)
    check(p, expected, tmp_path, cpu, "--precision=fast", tolerance=2**-11)


def test_fast_precision_cannot_overflow(tmp_path, integer_cpu):
    p, expected = Program(), {}
    x, w = np.full((40, 1024), 1e15, np.float32), np.full((64, 1024), -1e15, np.float32)
    x[1], w[1], w[2] = 0, 0, 1e-25
    want = x.astype(float) @ w.astype(float).T
    add_output(p, expected, "linear", want, np.float32, x=p.input("x", x), weight=w)
    (got,) = check_in_integers(p, expected, tmp_path, integer_cpu).values()
    np.testing.assert_allclose(got, want, rtol=1e-3)


def with_outliers(x, w, channels, gain):
    """Scales some channels of `x` by `gain` and those of `w` back, which keeps their shares."""
    x, w = x.copy(), w.copy()
    x[:, channels] *= gain
    w[:, channels] /= gain
    return x, w


def test_fast_precision_survives_outliers(tmp_path, integer_cpu):
    p, expected = Program(), {}
    x, w = floats(40, 700), floats(70, 700)
    cases = [
        with_outliers(x, w, channels, gain)
        for channels in ([5], [0, 255, 256, 699], slice(None, None, 7))
        for gain in (1e4, 1e-4)
    ]
    # In one token only; against no weight at all; one weight; one column.
    cases += [(x.copy(), w.copy()) for _ in range(4)]
    cases[-4][0][0, 5], cases[-4][1][:, 5] = 1e4, 1e-4
    cases[-3][0][:, 5], cases[-3][1][:, 5] = 1e9, 0
    cases[-2][1][3, 5] = 1e3
    cases[-1][1][3] *= 1e6
    for index, (left, right) in enumerate(cases):
        given = p.input(f"x{index}", left)
        add_output(p, expected, "linear", left.astype(float) @ right.T, np.float32, x=given,
                   weight=p.const(right, blob=True))  # fmt: skip
    got = check_in_integers(p, expected, tmp_path, integer_cpu)
    # A large column must not hide the error of the others.
    for name, want in expected.items():
        assert max(map(relative_error, got[name].T, want.T)) < 1e-3, name


def test_fast_precision_keeps_a_nan_to_its_row_and_column(tmp_path, integer_cpu):
    p = Program()
    x, w = with_outliers(floats(40, 64), floats(48, 64), [5], 1e4)
    x[2, 9], w[3, 7], w[4, 8] = np.nan, np.nan, np.inf
    want = x.astype(float) @ w.T
    p.output(p.op("linear", want.astype(np.float32), "y", x=p.input("x", x), weight=w))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, integer_cpu, "--precision=fast")["y"]
    finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    assert relative_error(got[finite], want[finite]) < 3e-4


def integer_weights(p, shape):
    columns, depth = shape
    yield quantized(p, shape, "int8", (columns, 1))
    yield quantized(p, shape, "uint8", (1, 1), has_offset=True)
    yield quantized(p, shape, "int4", (columns, depth // 32))
    yield quantized(p, shape, "uint4", (columns, depth // 16), has_offset=True)
    yield quantized(p, shape, "int4", (2, depth // 64), has_offset=True)


@pytest.mark.parametrize(("rows", "extent"), [(1, 1), (5, 5), (3, None), (20, None), (40, None)])
def test_fast_rows_are_as_close_as_fp16(tmp_path, rows, extent, cpu):
    p, expected, shape = Program(), {}, (36, 192)
    x = floats(rows, 192, dtype=np.float16)
    given = p.input("x", x, (extent, 192))
    forms = [*integer_weights(p, shape), scaled(p, *palettized(p, shape, 4, (1, 1)), (36, 3))]
    for bits, groups in (1, 1), (2, 1), (3, 9), (4, 1), (4, 9), (4, 36), (6, 1):
        forms.append(palettized(p, shape, bits, (groups, 1)))
    for weight, dense in forms:
        want = x.astype(float) @ dense.T
        add_output(p, expected, "linear", want, np.float16, (extent, 36), x=given, weight=weight)
    # The expected weights are rounded to fp16, and the integers are not.
    check(p, expected, tmp_path, cpu, "--precision=fast", tolerance=2**-11)
    in_integers = plan_of(tmp_path, cpu, "--precision=fast").count("launch rows_int16")
    assert in_integers == (5 if cpu.endswith("v2") else len(forms))


@pytest.mark.parametrize("extent", [3, None])
def test_fast_rows_survive_outliers(tmp_path, extent, cpu):
    p, expected = Program(), {}
    for channels, gain in ([5], 1e2), ([0, 31, 32], 1e4), (slice(0, None, 3), 1e4), ([70], 1e9):
        x, codes = floats(3, 96), rng.integers(-128, 128, size=(20, 96))
        x[1, channels] *= gain
        codes[::2, channels] = 0
        data = p.const(codes.astype(np.int8), blob=True)
        weight, dense = scaled(p, data, codes, (20, 1), dtype=np.float32)
        given = p.input(f"x{len(expected)}", x, (extent, 96))
        want = x.astype(float) @ dense.T
        add_output(p, expected, "linear", want, np.float32, (extent, 20), x=given, weight=weight)
    got = check(p, expected, tmp_path, cpu, "--precision=fast", tolerance=1e-4)
    # The columns that ignore the outliers must not pay for them.
    for name, want in expected.items():
        assert max(map(relative_error, got[name][:, ::2], want[:, ::2])) < 3e-4, name


def test_fast_rows_keep_extremes_to_their_row(tmp_path, cpu):
    p, expected = Program(), {}
    x = np.float32([1e30, -1, 0, 1e-25, 1, 1])[:, None].repeat(64, 1)
    x[4, 3], x[5, 40] = np.nan, np.inf
    given, codes = p.input("x", x), np.full((16, 64), 255)
    lut, indices = np.full((1, 1, 16, 1), -3, np.float32), p.const(Packed("uint4", codes % 16))
    entries = np.full(codes.shape, -3, np.float32)
    for weight, dense in (
        scaled(p, p.const(codes.astype(np.uint8)), codes, (16, 1), dtype=np.float32),
        (p.op("constexpr_lut_to_dense", entries, indices=indices, lut=lut), entries),
    ):
        want = x.astype(float) @ dense.T
        add_output(p, expected, "linear", want, np.float32, x=given, weight=weight)
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu, "--precision=fast")
    for name, want in expected.items():
        np.testing.assert_allclose(got[name][:4], want[:4], rtol=3e-4)
        assert not np.isfinite(got[name][4:]).any()


@pytest.mark.parametrize("length", [45, None])
def test_fast_convolutions_survive_outliers(tmp_path, length, integer_cpu):
    p, expected = Program(), {}
    for groups, taps, stride in (1, 3, 1), (3, 3, 1), (2, 1, 1), (1, 1, 1), (2, 2, 2):
        x, w = floats(2, groups, 37, 45), floats(groups, 130, 37, taps)
        for group in range(groups):
            x[:, group, 5 + group] *= 1e4
            w[group, :, 5 + group] /= 1e4
        windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), taps, 3)
        want = np.einsum("ngcwt,goct->ngow", windows[:, :, :, ::stride], w)
        want = want.reshape(2, groups * 130, -1)
        given = p.input(f"x{len(expected)}", x.reshape(2, -1, 45), (2, groups * 37, length))
        shape = *want.shape[:2], length and want.shape[2]
        add_output(p, expected, "conv", want, np.float32, shape, x=given, groups=groups,
                   weight=w.reshape(-1, 37, taps), strides=[stride])  # fmt: skip
    got = check_in_integers(p, expected, tmp_path, integer_cpu)
    # A flexible length lets the plan choose, and floats would be far closer.
    assert all(relative_error(got[name], want) > 1e-5 for name, want in expected.items())


@pytest.mark.parametrize("rows", [0, 1, 13, 530])
def test_flexible_rows_and_depth_beyond_one_stretch(tmp_path, rows):
    p = Program()
    x, w = floats(rows, 4500), floats(130, 4500)
    y = p.op("linear", Type("fp32", (None, 130)), "y", x=p.input("x", x, (None, 4500)),
             weight=p.const(w, blob=True))  # fmt: skip
    p.output(y)
    check(p, {"y": x.astype(float) @ w.T}, tmp_path)


@pytest.mark.parametrize("depth", [0, 37])
def test_two_activations_of_flexible_depth(tmp_path, depth, cpu):
    p, expected = Program(), {}
    x, y = floats(3, 21, depth), floats(3, 35, depth)
    add_output(p, expected, "matmul", x @ y.swapaxes(1, 2), np.float32, transpose_y=True,
               x=p.input("x", x, (3, 21, None)), y=p.input("y", y, (3, 35, None)))  # fmt: skip
    check(p, expected, tmp_path, cpu)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 3e-6), ("fast", 3e-4)])
@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_by_a_palette(tmp_path, groups, precision, tolerance):
    p, expected = Program(), {}
    x = floats(2, 66, 11, 9, dtype=np.float16)
    weight, dense = palettized(p, (80, 66 // groups, 3, 3), 6, (5, 1, 1, 1))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2]
    parts = zip(np.split(windows, groups, 1), np.split(dense, groups), strict=True)
    want = np.concatenate([np.einsum("nchwij,ocij->nohw", a, b) for a, b in parts], 1)
    add_output(p, expected, "conv", want, np.float16, x=p.input("x", x), weight=weight,
               strides=[2, 1], pad_type="custom", pad=[1, 1, 1, 1], groups=groups)  # fmt: skip
    check(p, expected, tmp_path, f"--precision={precision}", tolerance=tolerance)


def test_weights_whose_columns_are_their_last_axis(tmp_path):
    p, expected = Program(), {}
    x = floats(3, 70, dtype=np.float16)
    given = p.input("x", x)
    for weight, dense in list(weights(p, 70, 60))[2:]:
        if dense.dtype == np.float16:
            add_output(
                p, expected, "matmul", x.astype(float) @ dense, np.float16, x=given, y=weight
            )
    check(p, expected, tmp_path)


def test_lookups_decode_only_their_rows(tmp_path):
    p, expected = Program(), {}
    rows = np.int32([69, 0, 33, 69])
    given = p.input("rows", rows)
    for weight, dense in weights(p, 70, 60):
        add_output(p, expected, "gather", dense[rows], dense.dtype.type, x=weight, indices=given)
    check(p, expected, tmp_path, tolerance=1e-30)
    plan = plan_of(tmp_path)
    assert "expanded" not in plan
    assert plan.count(".codes: ") == len(expected) - 2


def test_results_do_not_depend_on_the_thread_count(tmp_path):
    p, _ = every_weight(47)
    model = p.save(tmp_path / "m.mlmodelc")
    one, five = (run(model, p.inputs, f"--threads={count}") for count in (1, 5))
    assert all(one[name].tobytes() == five[name].tobytes() for name in one)


@pytest.mark.parametrize("rows", [1, 47])
def test_kernels_compile_for_neon(tmp_path, rows):
    p, _ = every_weight(rows)
    text = tool("mil-run", p.save(tmp_path / "m.mlmodelc"), "--cpu=apple-m1", "--emit=asm").stdout
    assert "fmla" in text
    assert "tbl" in text


@pytest.mark.parametrize(("name", "has_dot"), [("apple-m1", True), ("cortex-a53", False)])
def test_fast_rows_compile_for_neon(tmp_path, name, has_dot):
    p = Program()
    x = p.input("x", floats(1, 64, dtype=np.float16))
    for weight, _ in *integer_weights(p, (8, 64)), palettized(p, (8, 64), 4, (8, 1)):
        p.output(p.op("linear", Type("fp16", (1, 8)), x=x, weight=weight))
    flags = f"--cpu={name}", "--precision=fast", "--emit=asm"
    text = tool("mil-run", p.save(tmp_path / "m.mlmodelc"), *flags).stdout
    assert "smull" in text or "smlal" in text
    assert ("sdot" in text) == has_dot
