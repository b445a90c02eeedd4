"""--mil-palettize, --mil-quantize and --mil-dequantize, against NumPy."""

import re

import numpy as np
import pytest

from support import Packed, Program, optimize, relative_error, run, tool
from support.models import op_counts, save_functions, statistics, weight_file_size


def weights(*shape, dtype=np.float16):
    return np.random.default_rng(0).standard_t(5, shape).astype(dtype)


def showing(w, opset="ios18", function="main"):
    """A model whose output `y` is the weight `w`."""
    p = Program(opset, function)
    rows = p.input("rows", np.arange(len(w)))
    p.output(p.op("gather", w, name="y", x=p.const(w, "w", blob=True), indices=rows))
    return p


def compress(tmp_path, p, *flags):
    """The model after `flags`, its output and the report."""
    out = tmp_path / "out.mlmodelc"
    report = tool("mil-opt", p.save(tmp_path / "in.mlmodelc"), *flags, "-o", out).stdout
    return out, run(out, p.inputs, engine="reference")["y"], report


def reported_error(report):
    return float(re.search(r"(\S+e\S+)  'w'", report)[1])


def least_squared_error(values, clusters):
    """The textbook dynamic program over all runs of the sorted values."""
    x = np.sort(values.astype(np.float64).ravel())
    sums, squares = (np.concatenate([[0], np.cumsum(v)]) for v in (x, x * x))
    begin, end = np.ogrid[: len(x) + 1, : len(x) + 1]
    length = np.maximum(end - begin, 1)
    cost = squares[end] - squares[begin] - (sums[end] - sums[begin]) ** 2 / length
    cost[end < begin] = np.inf
    best = cost[0]
    for _ in range(clusters - 1):
        best = (best[:, None] + cost).min(axis=0)
    return best[-1]


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("spread", ["tails", "even"])
def test_palettes_have_the_least_error(tmp_path, bits, spread):
    # Evenly spaced values make many partitions tie.
    even = np.arange(600, dtype=np.float32).reshape(20, 30) % 75
    w = weights(20, 30, dtype=np.float32) if spread == "tails" else even
    _, y, report = compress(tmp_path, showing(w), f"--mil-palettize=bits={bits} min-size=0")
    assert len(np.unique(y)) == 2**bits
    squared = ((y.astype(np.float64) - w) ** 2).sum()
    assert squared == pytest.approx(least_squared_error(w, 2**bits), rel=1e-6)
    assert reported_error(report) == pytest.approx(relative_error(y, w), rel=1e-2)


@pytest.mark.parametrize(
    ("opset", "dtype", "options"),
    [
        ("ios16", np.float16, "bits=6"),
        ("ios17", np.float32, "bits=8"),
        ("ios18", np.float16, "bits=3 group-size=16"),
        ("ios18", np.float32, "bits=4 group-size=1"),
    ],
)
def test_palettizing_again_is_lossless(tmp_path, opset, dtype, options):
    w = weights(64, 1200, dtype=dtype)
    flag = f"--mil-palettize={options}"
    out, y, _ = compress(tmp_path, showing(w, opset), flag)
    assert 0 < relative_error(y, w) < 0.3
    assert weight_file_size(out) < 0.4 * w.nbytes
    again = optimize(out, tmp_path / "again.mlpackage", "--mil-dequantize", flag)
    assert op_counts(again)["constexpr_lut_to_dense"] == 1
    assert run(again, {"rows": np.arange(64)}, engine="reference")["y"].tobytes() == y.tobytes()


@pytest.mark.parametrize(
    ("opset", "bits", "block", "symmetric"),
    [
        ("ios16", 8, 0, True),
        ("ios17", 8, 0, False),
        ("ios18", 4, 32, True),
        ("ios18", 4, 16, False),
    ],
)
def test_quantizing_beats_spanning_the_range(tmp_path, opset, bits, block, symmetric):
    w = weights(40, 96, dtype=np.float32) * np.logspace(-3, 0, 40, dtype=np.float32)[:, None]
    w[3] = 0
    flag = f"--mil-quantize=bits={bits} block-size={block} symmetric={int(symmetric)}"
    _, y, report = compress(tmp_path, showing(w, opset), flag)
    for found, row in zip(y.reshape(-1, block or 96), w.reshape(-1, block or 96), strict=True):
        span = max(row.max(), 0) - min(row.min(), 0)
        scale = np.abs(row).max() / (2 ** (bits - 1) - 1) if symmetric else span / (2**bits - 1)
        assert len(np.unique(found)) <= 2**bits
        plain = np.round(row / scale) * scale if scale else row
        assert np.linalg.norm(found - row) <= np.linalg.norm(plain - row) * 1.01
    assert reported_error(report) == pytest.approx(relative_error(y, w), rel=1e-2)


@pytest.mark.parametrize(
    "flag", ["--mil-quantize", "--mil-quantize=symmetric=0", "--mil-palettize"]
)
def test_the_extremes_of_fp16_stay_finite(tmp_path, flag):
    w = np.tile(np.float16([65504, -65504, 0, -0.0]), (16, 64))
    _, y, _ = compress(tmp_path, showing(w), flag)
    assert relative_error(y, w) < 0.01


@pytest.mark.parametrize("flag", ["--mil-quantize=block-size=32", "--mil-palettize=group-size=1"])
def test_channels_follow_the_product(tmp_path, flag):
    w = weights(256, 16, dtype=np.float32) * np.logspace(-6, 0, 16, dtype=np.float32)
    p = Program()
    p.output(p.op("matmul", w, name="y", x=p.input("x", np.eye(256)), y=p.const(w, "w", blob=True)))
    _, y, _ = compress(tmp_path, p, flag)
    assert all(0 < relative_error(y[:, column], w[:, column]) < 0.05 for column in range(16))


@pytest.mark.parametrize(
    ("flag", "spoil", "reason"),
    [
        ("--mil-palettize", -np.inf, "it is not finite"),
        ("--mil-palettize=group-size=3", 0, "3 does not divide its 64 output channels"),
        ("--mil-palettize=bits=8 group-size=1", 0, "it would not shrink"),
        ("--mil-quantize=block-size=7", 0, "7 does not divide its 64 input channels"),
    ],
)
def test_a_weight_stays_dense_with_a_reason(tmp_path, flag, spoil, reason):
    w = weights(64, 64)
    w[0, 0] = spoil
    _, y, report = compress(tmp_path, showing(w), flag)
    assert f"stays dense: {reason}" in report
    assert y.tobytes() == w.tobytes()


@pytest.mark.parametrize(
    ("opset", "flag", "message"),
    [
        ("ios15", "--mil-palettize", "run --mil-raise-opset=opset=ios16 first"),
        ("ios17", "--mil-palettize=bits=3", "run --mil-raise-opset=opset=ios18 first"),
        (
            "ios17",
            "--mil-quantize=bits=4",
            "an int4 weight needs ios18, but function 'main' is ios17",
        ),
        ("ios18", "--mil-palettize=bits=5", "bits is 5; expected 1, 2, 3, 4, 6 or 8"),
    ],
)
def test_refusals(tmp_path, opset, flag, message):
    model = showing(weights(64, 64), opset).save(tmp_path / "in.mlmodelc")
    assert message in tool("mil-opt", model, flag, status=1).stderr


def added(p, x, table):
    return p.op("add", x, x=x, y=table)


def multiplied(p, x, table):
    return p.op("mul", x, x=x, y=table)


def looked_up_into_scores(p, x, table):
    rows = p.op("gather", x, x=table, indices=p.input("rows", np.arange(64)))
    return p.op("softmax", x, x=added(p, x, rows))


def added_and_projected(p, x, table):
    return p.op("matmul", x, x=added(p, x, table), y=table)


def transposed_and_projected(p, x, table):
    return p.op("matmul", x, x=p.op("transpose", x, x=table, perm=[1, 0]), y=x)


@pytest.mark.parametrize("flag", ["--mil-quantize=", "--mil-palettize="])
@pytest.mark.parametrize(
    ("use", "is_weight"),
    [
        (added, False),
        (multiplied, False),
        (looked_up_into_scores, False),
        (added_and_projected, False),
        (transposed_and_projected, True),
    ],
)
def test_other_tables_need_a_name(tmp_path, flag, use, is_weight):
    p, table = Program(), weights(64, 64)
    p.output(use(p, p.input("x", table), p.const(table, "table", blob=True)))
    model = p.save(tmp_path / "in.mlmodelc")
    for options, compressed in [("min-size=1", is_weight), ("names=table", True)]:
        out = optimize(model, tmp_path / "out.mlmodelc", flag + options)
        assert (weight_file_size(out) < table.nbytes) == compressed


def test_functions_go_on_sharing_a_weight(tmp_path):
    w = weights(64, 256)
    model = save_functions(tmp_path / "in.mlmodelc", showing(w), showing(w, function="other"))
    small = optimize(model, tmp_path / "small.mlmodelc", "--mil-palettize=bits=4")
    assert weight_file_size(small) < 0.3 * w.nbytes
    dense = optimize(small, tmp_path / "dense.mlmodelc", "--mil-dequantize")
    assert weight_file_size(dense) == weight_file_size(model)


@pytest.fixture
def compressed_forms(tmp_path):
    """A model with a weight of each form and chain, and their values."""
    rng = np.random.default_rng(0)
    p = Program()
    expected = {}

    def add(kind, name, value, **arguments):
        expected[f"{name}_out"] = value
        weight = p.op(f"constexpr_{kind}", value, name=name, **arguments)
        p.output(p.op("mul", value, name=f"{name}_out", x=weight, y=one))
        return weight

    one = p.input("one", np.float16([1]))
    indices, lut = rng.integers(0, 8, (4, 6)), weights(2, 1, 8, 1)
    grouped = np.concatenate([lut[0, 0, indices[:2], 0], lut[1, 0, indices[2:], 0]])
    palette = add("lut_to_dense", "grouped", grouped, indices=Packed("uint3", indices), lut=lut)
    scale = weights(4, 1)
    add("blockwise_shift_scale", "scaled", grouped * scale, data=palette, scale=scale)
    pairs = weights(1, 1, 8, 2)
    vectors = pairs[0, 0, indices].reshape(4, 12)
    add(
        "lut_to_dense",
        "vector",
        vectors,
        indices=Packed("uint3", indices),
        lut=pairs,
        vector_axis=1,
    )
    mask = indices % 2
    kept = indices[mask == 1]
    parts = p.ops(
        "constexpr_lut_to_sparse", [Packed("uint1", mask), np.float16(kept)],
        indices_mask=Packed("uint1", mask), indices_nonzero_data=Packed("uint3", kept), lut=lut[:1],
    )  # fmt: skip
    sparse = np.where(mask, lut[0, 0, indices, 0], np.float16(0))
    add("sparse_to_dense", "sparse", sparse, mask=parts[0], nonzero_data=parts[1])
    return p.save(tmp_path / "forms.mlmodelc"), expected


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("", set()),
        ("names=s*,grouped", {"3-bit palette"}),
        ("max-size=24 exclude=sparse", {"3-bit palette", "sparse, 3-bit palette"}),
    ],
)
def test_dequantizing_is_exact(tmp_path, compressed_forms, options, left):
    model, expected = compressed_forms
    out = optimize(model, tmp_path / "out.mlmodelc", f"--mil-dequantize={options}")
    assert set(statistics(out)["functions"][0]["weight_bytes_by_encoding"]) == left | {"fp16"}
    outputs = run(out, {"one": [1]}, engine="reference")
    for name, value in expected.items():
        assert outputs[name].tobytes() == value.tobytes(), name
