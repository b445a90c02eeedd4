"""Chains of one op, so long that a step which is quadratic in them would take minutes."""

import numpy as np
import pytest

from support import LONG_CHECKS, Program, Type, optimize, run
from support.models import op_counts

LENGTH = 100_000 if LONG_CHECKS else 10_000
X = np.arange(16, dtype=np.float32).reshape(1, 4, 4)


def repeat(x, step):
    for _ in range(LENGTH):
        x = step(x)
    return x


def optimized(folder, p, flag="--mil-optimize"):
    return optimize(p.save(folder / "in.mlmodelc"), folder / "out.mlmodelc", flag)


def test_ops_on_a_weight_fold(tmp_path):
    p, weight = Program(), np.arange(100, dtype=np.float32)
    y = repeat(p.const(weight), lambda x: p.op("add", x, x=x, y=1.0))
    p.output(y)
    model = optimized(tmp_path, p)
    assert op_counts(model) == {}
    np.testing.assert_array_equal(run(model, {}, engine="reference")[y.name], weight + LENGTH)


def test_conds_that_decide_each_other_fold(tmp_path):
    p = Program()

    def negate(x):
        blocks = [p.block([], lambda: [p.op("logical_not", x, x=x)]) for _ in range(2)]
        return p.ops("cond", [x], pred=x, blocks=blocks)[0]

    y = repeat(p.const(True), negate)
    p.output(y)
    model = optimized(tmp_path, p)
    assert op_counts(model) == {}
    assert run(model, {}, engine="reference")[y.name]


def test_arithmetic_goes_into_a_product(tmp_path):
    p = Program()
    x = repeat(p.input("x", X), lambda x: p.op("mul", x, x=x, y=-1.0))
    y = repeat(p.op("linear", x, x=x, weight=X[0]), lambda x: p.op("add", x, x=x, y=1.0))
    p.output(y)
    model = optimized(tmp_path, p)
    assert op_counts(model) == {"linear": 1}
    outputs = run(model, p.inputs, engine="reference")
    np.testing.assert_array_equal(outputs[y.name], X @ X[0].T + LENGTH)


def test_pads_go_into_a_convolution(tmp_path):
    p = Program()
    open_ended = Type("fp32", (1, 4, None))
    x = repeat(p.input("x", X), lambda x: p.op("pad", open_ended, x=x, pad=[0, 1]))
    y = p.op("conv", open_ended, x=x, weight=X.reshape(4, 4, 1))
    p.output(y)
    model = optimized(tmp_path, p)
    assert op_counts(model) == {"conv": 1}
    expected = np.pad(X @ X, [(0, 0), (0, 0), (0, LENGTH)])
    np.testing.assert_array_equal(run(model, p.inputs, engine="reference")[y.name], expected)


@pytest.mark.parametrize("kind", ["add", "mul", "concat"])
def test_attention_is_found_below_a_chain(tmp_path, kind):
    p = Program()
    x = p.input("x", X)
    y = p.op("matmul", x, x=p.op("softmax", x, x=p.op("matmul", x, x=x, y=x)), y=x)
    steps = {
        "add": lambda z: p.op("add", z, x=z, y=z),
        "mul": lambda z: p.op("mul", z, x=z, y=x),
        "concat": lambda z: p.op("concat", Type("fp32", (1, None, 4)), values=[z, y], axis=1),
    }
    p.output(repeat(y, steps[kind]))
    counts = op_counts(optimized(tmp_path, p, "--mil-merge-attention"))
    assert counts["scaled_dot_product_attention"] == 1


def test_softmaxes_along_a_chain_of_sums(tmp_path):
    p = Program()

    def step(x):
        p.output(p.op("softmax", x, x=x))
        return p.op("add", x, x=x, y=x)

    repeat(p.input("x", X.astype(np.float16)), step)
    assert op_counts(optimized(tmp_path, p, "--mil-fix-ane"))["softmax"] == LENGTH
