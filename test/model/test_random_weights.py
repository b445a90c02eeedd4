"""Random weights are seeded, and keep activations near 1 in every form of weight."""

import shutil

import numpy as np
import pytest

from support import Packed, Program, Type, run, tool
from support.containers import blobs, linear, translate, tree

N = 512


def blob(p, dtype, *shape):
    if dtype in ("uint1", "uint2", "int4"):
        return Packed(dtype, np.zeros(shape, int))
    return p.const(np.zeros(shape, dtype), blob=True)


def dense(p):
    return blob(p, "float32", N, N)


def widened(p):
    return p.op("cast", Type("fp32", (N, N)), x=blob(p, "float16", N, N), dtype="fp32")


def palettized(p):
    indices, lut = blob(p, "uint2", N, N), blob(p, "float32", 4, 1, 4, 1)
    return p.op("constexpr_lut_to_dense", Type("fp32", (N, N)), indices=indices, lut=lut)


def blockwise(p):
    data, scale = blob(p, "int4", N, N), blob(p, "float32", N, 4)
    return p.op("constexpr_blockwise_shift_scale", Type("fp32", (N, N)), data=data, scale=scale)


def shifted(p):
    data, scale, offset = blob(p, "uint8", N, N), blob(p, "float32", N, 1), blob(p, "uint8", N, 1)
    return p.op(
        "constexpr_blockwise_shift_scale",
        Type("fp32", (N, N)),
        data=data,
        scale=scale,
        offset=offset,
    )


def sparse(p):
    mask, values = blob(p, "uint1", N, N), blob(p, "float32", N * N * 3 // 4)
    return p.op("constexpr_sparse_to_dense", Type("fp32", (N, N)), mask=mask, nonzero_data=values)


def without_weights(p, folder):
    model = p.save(folder / "bare.mlmodelc")
    shutil.rmtree(model / "weights")
    return model


@pytest.mark.parametrize("weight", [dense, widened, palettized, blockwise, shifted, sparse])
def test_a_deep_stack_neither_grows_nor_fades(tmp_path, weight):
    p = Program()
    # An input with a mean shows any in the weights.
    x = p.input("x", np.ones((2, N), np.float32))
    for _ in range(6):
        x = p.op("matmul", x, x=x, y=weight(p), transpose_y=True)
        x = p.op("mul", x, x=x, y=blob(p, "float32", N))
        x = p.op("add", x, x=x, y=blob(p, "float32", N))
    p.output(x)
    filled = translate(without_weights(p, tmp_path), tmp_path / "m.mlmodelc", "--random-weights")
    assert 0.3 < run(filled, p.inputs, engine="reference")[x.name].std() < 2


def test_the_seed_decides_the_weights(tmp_path):
    bare = without_weights(linear(np.zeros((8, 8), np.float16)), tmp_path)
    first, again, other = (
        tree(translate(bare, tmp_path / "m.mlmodelc", "--random-weights", f"--seed={seed}"))
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first["weights/weight.bin"] != other["weights/weight.bin"]


def test_weights_that_are_present_stay(tmp_path):
    weight = np.eye(4, dtype=np.float32)
    source = linear(weight).save(tmp_path / "source.mlmodelc")
    saved = translate(source, tmp_path / "m.mlmodelc", "--random-weights")
    assert blobs(saved / "weights" / "weight.bin") == [weight.tobytes()]


@pytest.mark.parametrize("kind", ["transpose", "conv"])
def test_a_parameter_that_cannot_be_made_up_is_refused(tmp_path, engine, kind):
    p = Program()
    ones = np.ones((1, 1, 1), np.float32)
    hidden = {
        "transpose": lambda: {"perm": p.const([2, 1, 0], blob=True)},
        "conv": lambda: {"weight": ones, "groups": p.const(1, blob=True)},
    }
    p.output(p.op(kind, ones, "bad", x=p.input("x", ones), **hidden[kind]()))
    flags = ["--random-weights", "--random-inputs", f"--engine={engine}"]
    message = tool("mil-run", without_weights(p, tmp_path), *flags, status=1).stderr
    assert f"{kind} 'bad'" in message
    assert "needs the real weight file" in message
