"""Fusion, and memory that is reused or updated in place."""

import math

import numpy as np

from support.program import Program, Type
from support.tools import run, tool

rng = np.random.default_rng(0)


def kernel_names(model, *flags):
    text = tool("mil-run", model, "--emit=kernels", *flags).stdout
    return [line.split("@")[1].split("_")[0] for line in text.splitlines() if "llvm.func" in line]


def test_views_and_an_epilogue_add_no_kernel(tmp_path):
    p = Program()
    x, w = rng.standard_normal((64, 40), np.float32), rng.standard_normal((32, 64), np.float32)
    part = p.op("transpose", x.T, x=p.input("x", x), perm=[1, 0])
    y = p.op("linear", x.T @ w.T, x=part, weight=w, bias=w[:, 0])
    p.output(p.op("relu", y, "y", x=y))
    model = p.save(tmp_path / "m.mlmodelc")
    assert kernel_names(model) == ["tiles"]
    np.testing.assert_allclose(
        run(model, p.inputs)["y"], np.maximum(x.T @ w.T + w[:, 0], 0), atol=1e-4
    )


def test_a_value_is_overwritten_only_after_its_last_use(tmp_path):
    p = Program()
    x = rng.standard_normal((40, 40), np.float32)
    a = p.op("tanh", x, x=p.input("x", x))
    early = p.op("reduce_sum", x[0], x=a, axes=[0])
    b = p.op("exp", x, x=a)
    c = p.op("add", x, x=b, y=p.op("transpose", x, x=b, perm=[1, 0]))
    d = p.op("sin", x, x=c)
    p.output(p.op("add", x, "y", x=p.op("mul", x, x=d, y=a), y=early))
    p.output(p.op("add", x, "z", x=c, y=d))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    total = np.exp(np.tanh(x)) + np.exp(np.tanh(x)).T
    np.testing.assert_allclose(got["y"], np.sin(total) * np.tanh(x) + np.tanh(x).sum(0), atol=1e-5)
    np.testing.assert_allclose(got["z"], total + np.sin(total), atol=1e-5)


def test_states_swap_and_old_values_outlive_an_update(tmp_path):
    p = Program()
    first, second = np.float16([1, 2, 3, 4]), np.float16([5, 6, 7, 8])
    s, t = p.state("s", first), p.state("t", second)
    old, other = p.op("read_state", first, input=s), p.op("read_state", second, input=t)
    piece = p.op("slice_by_size", first[:2], x=old, begin=[0], size=[2])
    new = p.op("slice_update", first, x=old, update=piece, begin=[1], end=[3])
    p.ops("write_state", [], input=s, data=other)
    p.ops("write_state", [], input=t, data=new)
    p.output(p.op("identity", first, "y", x=old))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    assert {name: got[name].tolist() for name in "sty"} == {
        "s": [5, 6, 7, 8],
        "t": [1, 1, 2, 4],
        "y": [1, 2, 3, 4],
    }


def test_inlined_functions_hold_over_the_whole_range(tmp_path):
    p = Program()
    ends = [0, 1e-44, 1e-30, 1e-8, 3.9, 4, 50, 1e30, np.inf, np.nan]
    x = np.float32([*np.linspace(-6, 6, 4001), *ends, *np.negative(ends)])
    given = p.input("x", x)
    p.output(*(p.op(kind, x, kind, x=given) for kind in ("erf", "tanh", "exp")))
    p.output(p.op("log", x, "log", x=given, epsilon=0.0))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    with np.errstate(all="ignore"):
        for name, function in ("erf", np.vectorize(math.erf)), ("tanh", np.tanh), ("exp", np.exp):
            want = function(x.astype(float))
            np.testing.assert_allclose(got[name], want, rtol=2e-6, atol=1e-37, err_msg=name)
        np.testing.assert_allclose(got["log"], np.log(x.astype(float)), rtol=2e-6, atol=2e-7)


def test_a_cpu_that_cannot_run_here_is_refused(tmp_path):
    p = Program()
    p.output(p.op("relu", np.float32([1]), x=p.input("x", np.float32([1]))))
    model = p.save(tmp_path / "m.mlmodelc")
    assert (
        "unknown CPU 'z80'"
        in tool("mil-run", model, "--cpu=z80", "--random-inputs", status=1).stderr
    )
    assert "cannot run on this machine" in (
        tool("mil-run", model, "--cpu=apple-m1", "--random-inputs", status=1).stderr
    )


def test_a_product_turns_out_to_have_one_column(tmp_path):
    p = Program()
    x, w = rng.standard_normal((7, 2), np.float32), rng.standard_normal((2, 1), np.float32)
    y = p.op("matmul", Type("fp32", (7, None)), x=p.input("x", x), y=p.input("w", w, (2, None)))
    p.output(p.op("relu", x @ w, "y", x=y))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    np.testing.assert_allclose(got["y"], np.maximum(x @ w, 0), atol=1e-5)


def test_flexible_extents_share_a_kernel_only_with_the_same_tail(tmp_path):
    p = Program()
    for name, width in ("whole", 64), ("ragged", 3):
        x = p.input(f"{name}_x", np.full((5, width), -2, np.float32), (None, width))
        p.output(p.op("reduce_max", Type("fp32"), name, x=x))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    assert (got["whole"], got["ragged"]) == (-2, -2)


def test_a_flexible_extent_of_a_product_turns_out_to_be_one(tmp_path):
    p = Program()
    x, w = rng.standard_normal((8, 4), np.float32), rng.standard_normal((4, 1), np.float32)
    factors = {"x": p.input("x", x), "y": p.input("w", w, (4, None))}
    declared, flexible = (p.op("matmul", t, **factors) for t in (x @ w, Type("fp32", (8, None))))
    p.output(p.op("matmul", x @ w, "plain", **factors), p.op("relu", x @ w, "relu", x=declared))
    p.output(p.op("reshape", x @ w, "reshaped", x=flexible, shape=[8, 1]))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    for name, want in ("plain", x @ w), ("relu", np.maximum(x @ w, 0)), ("reshaped", x @ w):
        np.testing.assert_allclose(got[name], want, atol=1e-5)


def test_a_padded_value_serves_its_other_users_from_inside(tmp_path):
    p = Program()
    x = rng.standard_normal((3, 20), np.float32)
    shared = p.op("tanh", x, x=p.input("x", x))
    want = np.pad(np.tanh(x), 1)
    p.output(p.op("pad", want, "padded", x=shared, pad=[1, 1, 1, 1]))
    p.output(p.op("reshape", x.ravel(), "flat", x=shared, shape=[-1]))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs)
    np.testing.assert_allclose(got["padded"], want, atol=1e-6)
    np.testing.assert_allclose(got["flat"], np.tanh(x).ravel(), atol=1e-6)


def test_a_cast_rounds_even_to_its_own_type(tmp_path, engine):
    p = Program()
    x = np.float16([2048])
    odd = p.op("add", x, x=p.input("x", x), y=np.float16(1))
    p.output(p.op("sub", x, "y", x=p.op("cast", x, x=odd, dtype="fp16"), y=x))
    assert run(p.save(tmp_path / "m.mlmodelc"), p.inputs, engine=engine)["y"] == 0


def test_an_update_of_a_widened_state_keeps_its_precision(tmp_path, engine):
    p = Program()
    state, wide = np.float16([1, 2, 2048]), np.zeros(3, np.float32)
    x = p.op("cast", wide, x=p.op("read_state", state, input=p.state("s", state)), dtype="fp32")
    p.output(p.op("slice_update", x, "y", x=x, update=p.input("u", [1e6]), begin=[0], end=[1]))
    half = p.op("read_state", state, input=p.state("t", state))
    ones = p.input("ones", np.float16([1, 1]))
    p.output(p.op("scatter", half, "z", data=half, indices=[2, 2], updates=ones, mode="add"))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, engine=engine)
    assert (got["y"].tolist(), got["z"].tolist()) == ([1e6, 2, 2048], [1, 2, 2050])


def test_a_power_of_a_half_is_not_quite_a_root(tmp_path, engine):
    p = Program()
    given = p.input("x", np.float32([-np.inf, -0.0, 4, -4]))
    p.output(*(p.op("pow", given, n, x=given, y=y) for n, y in (("up", 0.5), ("down", -0.5))))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, engine=engine)
    np.testing.assert_array_equal(got["up"], [np.inf, 0, 2, np.nan])
    np.testing.assert_array_equal(got["down"], [0, np.inf, 0.5, np.nan])
