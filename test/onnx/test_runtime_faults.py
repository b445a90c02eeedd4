"""Spellings that keep ONNX Runtime's optimizer from going wrong, or let it fuse."""

import numpy as np
import pytest

from support import Program, relative_error
from support.onnx_runs import Session, export, node_kinds

RNG = np.random.default_rng(0)


def check(p, expected, folder, precision="declared"):
    source = p.save(folder / "m.mlmodelc")
    model = export(source, folder / "m.onnx", f"--onnx-precision={precision}")
    assert relative_error(Session(model).run(p.inputs)["y"], expected) < 1e-3
    return node_kinds(model)


@pytest.mark.parametrize("precision", ["declared", "fp32"])
def test_a_product_of_transposed_batches(tmp_path, precision):
    p, x, w = Program(), np.float16(RNG.random((5, 2, 8))), np.float16(RNG.random((3, 8)))
    expected = np.float32(x).swapaxes(0, 1) @ w.T
    swapped = p.op("transpose", x.swapaxes(0, 1), x=p.input("x", x), perm=[1, 0, 2])
    p.output(p.op("linear", np.float16(expected), name="y", x=swapped, weight=w))
    check(p, expected, tmp_path, precision)


def test_a_transposed_matrix_by_a_vector(tmp_path):
    p, x, v = Program(), RNG.random((2, 70)), RNG.random(2)
    p.output(
        p.op("matmul", v @ x, name="y", x=p.input("x", x), y=p.input("v", v), transpose_x=True)
    )
    check(p, v @ x, tmp_path)


def test_a_transpose_of_dequantized_int8(tmp_path):
    p, x = Program(), RNG.integers(-99, 99, (4, 6), np.int8)
    real = p.op("dequantize", x / 4, input=p.input("x", x), scale=0.25)
    p.output(p.op("transpose", x.T / 4, name="y", x=real, perm=[1, 0]))
    check(p, x.T / 4, tmp_path)


@pytest.mark.parametrize("threshold", [-3.0, -2.0])
def test_a_hard_swish_is_one_node(tmp_path, threshold):
    p, x = Program(), np.linspace(-5, 5, 41)
    kept = p.op("thresholded_relu", x, x=p.input("x", x), alpha=threshold)
    gate = p.op("sigmoid_hard", x, x=kept, alpha=1 / 6, beta=0.5)
    p.output(p.op("mul", x, name="y", x=kept, y=gate))
    kinds = check(p, (x >= threshold) * x * np.clip(x / 6 + 0.5, 0, 1), tmp_path)
    assert (kinds == ["HardSwish"]) == (threshold == -3)


@pytest.mark.parametrize("kind", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("border", [1, 2])
def test_a_pool_of_zero_padding(tmp_path, kind, border):
    p, x = Program(), -RNG.random((1, 2, 4, 4))
    padded = np.pad(x, [(0, 0), (0, 0), (border, border), (border, border)])
    windows = padded.reshape(1, 2, 2 + border, 2, 2 + border, 2)
    expected = (np.max if kind == "max_pool" else np.mean)(windows, axis=(3, 5))
    wide = p.op("pad", padded, x=p.input("x", x), pad=[border] * 4)
    options = {"kernel_sizes": [2, 2], "strides": [2, 2], "pad_type": "valid"}
    p.output(p.op(kind, expected, name="y", x=wide, **options))
    check(p, expected, tmp_path)
