"""A product with more outputs than the Neural Engine takes is cut, in its weight's encoding."""

import numpy as np
import pytest

from support import Packed, Program, Type, optimize, relative_error, run, tool
from support.rewrites import Rewritten

ROWS, DEPTH = 33000, 4
RNG = np.random.default_rng(0)
X = RNG.normal(size=(1, 2, DEPTH)).astype(np.float16)
BIAS = RNG.normal(size=ROWS).astype(np.float16)
WEIGHT = Type("fp16", (ROWS, DEPTH))


def floats(*shape):
    return RNG.uniform(0.5, 1, shape).astype(np.float16)


def dense(p):
    weight = floats(ROWS, DEPTH)
    return p.const(weight, blob=True), weight


def grouped_palettes(p):
    indices, lut = RNG.integers(0, 8, (ROWS, DEPTH)), floats(ROWS // 20, 1, 8, 1)
    op = p.op(
        "constexpr_lut_to_dense",
        WEIGHT,
        indices=Packed("uint3", indices),
        lut=p.const(lut, blob=True),
    )
    return op, np.take_along_axis(lut[:, 0, :, 0].repeat(20, axis=0), indices, axis=1)


def flat_palette(p):
    indices, lut = RNG.integers(0, 64, (ROWS, DEPTH)), floats(64)
    packed = p.const(np.frombuffer(Packed("uint6", indices).tobytes(), np.uint8), blob=True)
    shape = np.uint32([ROWS, DEPTH])
    return p.op("constexpr_lut_to_dense", WEIGHT, indices=packed, lut=lut, shape=shape), lut[
        indices
    ]


def blocks(p):
    data, scale = RNG.integers(-8, 8, (ROWS, DEPTH)), floats(ROWS, 2)
    op = p.op(
        "constexpr_blockwise_shift_scale",
        WEIGHT,
        data=Packed("int4", data),
        scale=p.const(scale, blob=True),
    )
    return op, data * scale.repeat(2, axis=1)


def affine(p):
    data, scale = RNG.integers(-99, 99, (ROWS, DEPTH)).astype(np.int8), floats(ROWS)
    op = p.op(
        "constexpr_affine_dequantize",
        WEIGHT,
        quantized_data=p.const(data, blob=True),
        zero_point=np.int8(3),
        scale=p.const(scale, blob=True),
        axis=0,
    )
    return op, (data - 3.0) * scale[:, None]


def check(p, expected, folder, flag):
    source = p.save(folder / "m.mlmodelc")
    assert "wide (1)" in tool("mil-opt", source, "--mil-lint-ane=rules=wide").stdout
    result = Rewritten(optimize(source, folder / "cut.mlmodelc", flag))
    tool("mil-opt", result.folder, "--mil-lint-ane=rules=wide fail-on=wide")
    assert relative_error(run(result.folder, p.inputs, engine="reference")["y"], expected) < 2e-3
    return result


@pytest.mark.parametrize("encoding", [dense, grouped_palettes, flat_palette, blocks, affine])
def test_a_vocabulary_is_cut_in_three(tmp_path, encoding):
    p = Program("ios16" if encoding in (flat_palette, affine) else "ios18")
    weight, values = encoding(p)
    expected = (X @ values.T.astype(np.float32) + BIAS).astype(np.float16)
    bias = p.const(BIAS, blob=True)
    p.output(p.op("linear", expected, name="y", x=p.input("x", X), weight=weight, bias=bias))
    result = check(p, expected, tmp_path, "--mil-prepare-ane")
    assert result.ops["conv"] == 3
    assert sum(n for kind, n in result.ops.items() if "constexpr" in kind) == 3 * (
        encoding != dense
    )


def test_a_matmul_is_cut_along_its_columns(tmp_path):
    p, weight = Program(), floats(DEPTH, ROWS)
    p.output(p.op("matmul", X @ weight, name="y", x=p.input("x", X), y=p.const(weight, blob=True)))
    assert check(p, X @ weight, tmp_path, "--mil-fix-ane").ops["matmul"] == 3


def test_later_chips_take_it_whole(tmp_path):
    p = Program()
    p.output(p.op("linear", Type("fp16", (1, 2, ROWS)), x=p.input("x", X), weight=dense(p)[0]))
    source = p.save(tmp_path / "m.mlmodelc")
    assert (
        Rewritten(optimize(source, tmp_path / "o.mlmodelc", "--mil-fix-ane=chip=m4")).ops["linear"]
        == 1
    )
