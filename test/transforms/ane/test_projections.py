"""--mil-channels-first on each spelling of a product by a weight, against NumPy."""

import itertools

import numpy as np
import pytest

from support import Program, optimize, relative_error, run
from support.models import op_counts


def moved(folder, p, expected):
    out = optimize(p.save(folder / "m.mlmodelc"), folder / "out.mlmodelc", "--mil-channels-first")
    assert relative_error(run(out, p.inputs, engine="reference")["y"], expected) < 1e-5
    return op_counts(out)


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
@pytest.mark.parametrize("weight_first", [False, True])
def test_a_matmul_and_its_bias_become_one_conv(tmp_path, batch, weight_first):
    p, random, products = Program(), np.random.default_rng(0), []
    expected = 0
    for index, flags in enumerate(itertools.product([False, True], repeat=2)):
        pair = [random.normal(size=(5, 4)), random.normal(size=(4, 6))]
        pair[weight_first] = random.normal(size=batch + pair[weight_first].shape)
        bias = random.normal(size=(5, 1) if weight_first else 6)
        value = pair[0] @ pair[1] + bias
        pair = [a.swapaxes(-1, -2) if flag else a for a, flag in zip(pair, flags, strict=True)]
        x, y = (p.input(f"x{index}", a) if i == weight_first else a for i, a in enumerate(pair))
        product = p.op("matmul", value, x=x, y=y, transpose_x=flags[0], transpose_y=flags[1])
        products.append(p.op("add", value, x=bias, y=product))
        expected = value[None] if index == 0 else np.concatenate([expected, value[None]])
    p.output(p.op("stack", expected, name="y", values=products, axis=0))
    counts = moved(tmp_path, p, expected)
    assert (counts["conv"], counts.get("matmul"), counts.get("add")) == (4, None, None)


def test_an_offset_for_each_position_is_no_bias(tmp_path):
    p, random = Program(), np.random.default_rng(0)
    w, x, offset = (random.normal(size=shape) for shape in [(4, 4), (1, 4, 4), 4])
    product = p.op("matmul", x, x=w, y=p.input("x", x))
    p.output(p.op("add", x, name="y", x=product, y=offset))
    assert moved(tmp_path, p, w @ x + offset)["add"] == 1


@pytest.mark.parametrize("sizes", [[2] * 300, [1, 2, 3] * 100])
def test_a_wide_split_keeps_its_parts_in_place(tmp_path, sizes):
    p, random = Program(), np.random.default_rng(0)
    x, w = random.normal(size=(1, 3, 2)), random.normal(size=(600, 2))
    parts = np.split(x @ w.T, np.cumsum(sizes)[:-1], axis=-1)
    product = p.op("linear", x @ w.T, x=p.input("x", x), weight=w)
    values = p.ops("split", parts, x=product, split_sizes=sizes, axis=-1)
    values = [p.op("abs", value, x=value) for value in reversed(values)]
    p.output(p.op("concat", x @ w.T, name="y", values=values, axis=-1))
    assert moved(tmp_path, p, abs(np.concatenate(parts[::-1], -1)))["transpose"] == 2
