"""Each fault is named at its op by --drift, and is gone after --mil-stabilize-fp16."""

import numpy as np
import pytest

from support import Program, Type, Value, tool
from support.drift import assert_right_in_fp16, drift, save_inputs, stabilize
from support.eager import softmax

ROWS, WIDTH = 6, 64
FULL, COLUMN = Type("fp16", (ROWS, WIDTH)), Type("fp16", (ROWS, 1))
LAST = {"axes": [-1], "keep_dims": True}
h = np.float16


def normal(seed, scale=1.0, shape=(ROWS, WIDTH)):
    """Numbers that fp16 holds, in float64."""
    return h(np.random.default_rng(seed).normal(0, scale, shape)).astype(float)


def standardize(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


def rms_norm(p, x, epsilon, name="y"):
    mean = p.op("reduce_mean", COLUMN, x=p.op("mul", FULL, name="square", x=x, y=x), **LAST)
    root = p.op("rsqrt", COLUMN, name="root", x=p.op("add", COLUMN, x=mean, y=epsilon))
    return p.op("mul", FULL, name=name, x=x, y=root)


def rms(x, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


# Each fault builds a model whose output is `y`, and gives the value that `y` should have.
FAULTS = {}


def fault(culprit, kind, *repairs, opset="ios18"):
    def register(build):
        FAULTS[build.__name__] = (build, opset, culprit, kind, set(repairs))

    return register


@fault("square", "overflow", "overflow-safe norm")
def square_in_a_norm(p):
    x = normal(0)
    x[2, 5] = 30000
    rms_norm(p, p.input("x", h(x)), h(1e-5))
    return rms(x, 1e-5)


@fault("square", "overflow", "overflow-safe norm")
def square_in_a_layer_norm(p):
    x = normal(0, 300)
    given = p.input("x", h(x))
    centred = p.op("sub", FULL, x=given, y=p.op("reduce_mean", COLUMN, x=given, **LAST))
    mean = p.op(
        "reduce_mean", COLUMN, x=p.op("pow", FULL, name="square", x=centred, y=h(2)), **LAST
    )
    root = p.op("sqrt", COLUMN, x=p.op("add", COLUMN, x=h(1e-5), y=mean))
    p.op("real_div", FULL, name="y", x=centred, y=root)
    return standardize(x)


@fault("square", "underflow", "overflow-safe norm")
def tiny_squares_in_a_norm(p):
    x = normal(0, 1e-4)
    rms_norm(p, p.input("x", h(x)), h(0))
    return rms(x, 0)


@fault("epsilon", "underflow", "overflow-safe norm")
def epsilon_that_a_cast_loses(p):
    x = normal(0)
    x[1] = 0
    epsilon = p.op("cast", h(0), name="epsilon", x=np.float32(1e-12), dtype="fp16")
    rms_norm(p, p.input("x", h(x)), epsilon)
    return rms(x, 1e-12)


@fault("root", "overflow", "overflow-safe norm")
def epsilon_that_is_already_zero(p):
    x = normal(0)
    x[1] = 0
    rms_norm(p, p.input("x", h(x)), h(1e-12))
    return rms(x, 1e-12)


@fault("y", "nan", "epsilon kept above zero")
def layer_norm_without_epsilon(p):
    x = normal(0)
    x[1] = 3
    p.op("layer_norm", FULL, name="y", x=p.input("x", h(x)), axes=[-1], epsilon=h(1e-12))
    return rms(x - x.mean(-1, keepdims=True), 1e-12)


@fault("y", "nan", "divisor kept above zero")
def zero_over_zero(p):
    x = abs(normal(0))
    x[1] = 0
    given = p.input("x", h(x))
    p.op("real_div", FULL, name="y", x=given, y=p.op("reduce_sum", COLUMN, x=given, **LAST))
    return x / (x.sum(-1, keepdims=True) + 1e-12)


@fault("power", "overflow", "overflow-safe softmax")
def unshifted_softmax(p):
    x = normal(0, 50)
    power = p.op("exp", FULL, name="power", x=p.input("x", h(x)))
    p.op("real_div", FULL, name="y", x=power, y=p.op("reduce_sum", COLUMN, x=power, **LAST))
    return softmax(x)


@fault("power", "overflow", "overflow-safe softplus")
def unshifted_softplus(p):
    x = normal(0, 8)
    power = p.op("exp", FULL, name="power", x=p.input("x", h(x)))
    p.op("log", FULL, name="y", x=p.op("add", FULL, x=power, y=h(1)))
    return np.logaddexp(x, 0)


@fault("power", "overflow", "overflow-safe log-sum-exp")
def unshifted_log_sum_exp(p):
    x, like = normal(0, 8), Type("fp16", [ROWS])
    power = p.op("exp", FULL, name="power", x=p.input("x", h(x)))
    p.op("log", like, name="y", x=p.op("reduce_sum", like, x=power, axes=[1]))
    return np.logaddexp.reduce(x, 1)


@fault("chances", "underflow", "overflow-safe log-softmax")
def log_of_softmax(p):
    x = normal(0, 8)
    p.op("log", FULL, name="y", x=p.op("softmax", FULL, name="chances", x=p.input("x", h(x))))
    return np.log(softmax(x))


@fault("power", "overflow", "kept in fp32")
def exp_with_no_safe_form(p):
    x = normal(0, 5)
    p.op("sqrt", FULL, name="y", x=p.op("exp", FULL, name="power", x=p.input("x", h(x))))
    return np.exp(x / 2)


def residual(p, gain):
    """A stream that grows by two products, and the product of its norm."""
    x, weights = normal(0, 12000), [normal(i, gain, (WIDTH, WIDTH)) for i in (1, 2)]
    stream, bias = p.input("x", h(x)), normal(3, 1000, WIDTH)
    for i, weight in enumerate(weights):
        normed = p.op("layer_norm", FULL, x=stream, axes=[-1], epsilon=h(1e-5))
        given = {"weight": p.const(h(weight), blob=True), "bias": h(bias)}
        branch = p.op("linear", FULL, name=f"branch{i}", x=normed, **given)
        stream = p.op("add", FULL, name=f"stream{i}", x=stream, y=branch)
        x = x + standardize(x) @ weight.T + bias
    p.op("layer_norm", FULL, name="y", x=stream, axes=[-1], epsilon=h(1e-5))
    return standardize(x)


@fault("stream1", "overflow", "rescaled by a power of two")
def residual_that_passes_the_largest_number(p):
    return residual(p, 1900)


@fault("branch0", "overflow", "rescaled by a power of two")
def product_that_passes_it(p):
    return residual(p, 5000)


@fault("branch0", "overflow", "kept in fp32", opset="ios16")
def residual_whose_factor_would_lose_the_epsilon(p):
    return residual(p, 15000)


@fault("narrow", "overflow", "rescaled by a power of two")
def input_that_a_cast_loses(p):
    x = normal(0) * 1e5
    narrow = p.op("cast", FULL, name="narrow", x=p.input("x", x), dtype="fp16")
    p.op("cast", x, name="y", x=p.op("relu", FULL, x=narrow), dtype="fp32")
    return np.maximum(x, 0)


@fault("small", "underflow", "kept in fp32")
def product_that_vanishes(p):
    x = normal(0, 1e-3)
    small = p.op("mul", FULL, name="small", x=p.input("x", h(x)), y=h(2.0**-14))
    p.op("mul", FULL, name="y", x=p.op("identity", FULL, x=small), y=h(2.0**14))
    return x


@fault(None, None, "kept in fp32")
def difference_of_near_equals(p):
    x = normal(0)
    raised = p.op("add", FULL, x=p.input("x", h(x)), y=h(1000))
    p.op("tanh", FULL, name="y", x=p.op("sub", FULL, name="back", x=raised, y=h(1000)))
    return np.tanh(x)


def masked_softmax(p, x, mask):
    narrow = p.op("cast", FULL, x=p.input("mask", mask), dtype="fp16")
    p.op("softmax", FULL, name="y", x=p.op("add", FULL, x=p.input("x", h(x)), y=narrow))


def causal(value, first):
    return np.where(np.tri(ROWS, WIDTH, first), 0.0, value)


@fault("y", "nan", "fully masked rows kept finite")
def fully_masked_row(p):
    masked_softmax(p, normal(0), causal(-np.inf, -1))
    return softmax(normal(0) + causal(-1e30, -1))


@fault("y", "nan", "fully masked rows kept finite")
def fully_masked_row_that_fp32_survives(p):
    masked_softmax(p, normal(0), causal(-1e9, -1))
    return softmax(normal(0) + causal(-1e30, -1))


@fault("y", "nan", "fully masked rows kept finite")
def fully_masked_row_in_fused_attention(p):
    x, keep = normal(0)[None], np.tri(ROWS, k=-1, dtype=bool)
    given = dict.fromkeys(("query", "key", "value"), p.input("x", h(x)))
    p.op("scaled_dot_product_attention", h(x), name="y", attn_mask=p.input("keep", keep), **given)
    return softmax(x @ x[0].T / 8 - 1e6 * ~keep) @ x


@fault("mask", "nan", "mask kept finite")
def mask_times_infinity(p):
    mask = p.op("mul", FULL, name="mask", x=p.input("hide", h(causal(1, 0))), y=h(-np.inf))
    p.op("softmax", FULL, name="y", x=p.op("add", FULL, x=p.input("x", h(normal(0))), y=mask))
    return softmax(normal(0) + causal(-np.inf, 0))


@fault("mask", "nan", "mask kept finite")
def mask_minus_its_lower_triangle(p):
    full = p.op("fill", FULL, shape=[ROWS, WIDTH], value=h(-np.inf))
    lower = p.op("band_part", FULL, x=full, lower=-1, upper=0)
    mask = p.op("sub", FULL, name="mask", x=full, y=lower)
    p.op("softmax", FULL, name="y", x=p.op("add", FULL, x=p.input("x", h(normal(0))), y=mask))
    return softmax(normal(0) + causal(-np.inf, 0))


@fault("square", "overflow", "overflow-safe norm")
def fault_inside_a_branch(p):
    x = normal(0, 300)
    given = p.input("x", h(x))
    blocks = [
        p.block([], lambda: [rms_norm(p, given, h(1e-5), "inner")]),
        p.block([], lambda: [given]),
    ]
    p.ops("cond", [FULL], names=["y"], pred=p.input("pred", True), blocks=blocks)
    return rms(x, 1e-5)


def finish(p, folder):
    p.output(Value("y", FULL))
    return p.save(folder / "m.mlmodelc")


@pytest.mark.parametrize("name", FAULTS)
def test_fault(tmp_path, name):
    build, opset, culprit, kind, repairs = FAULTS[name]
    p = Program(opset)
    expected = build(p)
    model = finish(p, tmp_path)
    report = drift(tmp_path, model, p.inputs, status=1)
    assert report["first_failure"] == culprit
    assert [failure["kind"] for failure in report["failures"]] == ([kind] if kind else [])
    assert report["ops"][0]["name"] == (culprit or "back") or kind == "underflow"

    repaired, changes = stabilize(tmp_path, model, p.inputs)
    assert {change["repair"] for change in changes} == repairs
    assert_right_in_fp16(repaired, p.inputs, {"y": expected})
    assert drift(tmp_path, repaired, p.inputs)["first_failure"] is None


def test_only_the_ops_around_a_large_value_move_to_fp32(tmp_path):
    p = Program()
    x = p.op("abs", FULL, x=p.input("x", h(normal(0, 5))))
    root = p.op("sqrt", FULL, name="root", x=p.op("exp", FULL, name="power", x=x))
    p.op("relu", FULL, name="y", x=root)
    repaired, changes = stabilize(tmp_path, finish(p, tmp_path), p.inputs)
    assert [change["op"] for change in changes] == ["exp 'power'", "sqrt 'root'"]
    assert "tensor<fp32, [6, 64]> power = exp(" in (repaired / "model.mil").read_text()


@pytest.mark.parametrize("value", [-np.inf, -1e9, np.finfo(np.float32).min, -65504])
def test_a_mask_is_no_failure(tmp_path, value):
    p = Program()
    masked_softmax(p, normal(0, 10), causal(value, 0))
    model = finish(p, tmp_path)
    report = drift(tmp_path, model, p.inputs)
    assert report["first_failure"] is None
    assert all(op["own_error"] < 2e-3 for op in report["ops"])
    assert stabilize(tmp_path, model, p.inputs)[1] == []


def test_an_epsilon_that_is_not_needed_may_vanish(tmp_path):
    p = Program()
    rms_norm(p, p.input("x", h(normal(0))), p.op("cast", h(0), x=np.float32(1e-12), dtype="fp16"))
    assert drift(tmp_path, finish(p, tmp_path), p.inputs)["first_failure"] is None


def test_inherited_error_is_not_an_ops_own(tmp_path):
    p = Program()
    FAULTS["difference_of_near_equals"][0](p)
    ops = {op["name"]: op for op in drift(tmp_path, finish(p, tmp_path), p.inputs, 1)["ops"]}
    x = normal(0)
    error = np.linalg.norm(h(x + 1000) - (x + 1000)) / np.linalg.norm(x)
    assert ops["back"]["own_error"] == pytest.approx(error, rel=1e-2)
    assert ops["y"]["own_error"] < 1e-3 < 0.1 < ops["y"]["inherited_error"]


def test_an_overflow_is_followed_into_a_state(tmp_path):
    p = Program()
    state = p.state("total", h(np.full(FULL.shape, 60000)))
    before = p.op("read_state", FULL, name="y", input=state)
    p.ops("write_state", [], input=state, data=p.op("sub", FULL, name="low", x=h(-9000), y=before))
    report = drift(tmp_path, finish(p, tmp_path), p.inputs, status=1)
    assert report["first_failure"] == "low"
    assert [output["finite"] for output in report["outputs"]] == [True, False]


def test_an_output_that_cannot_fit_is_refused(tmp_path):
    p = Program()
    p.op("square", FULL, name="y", x=p.input("x", h(normal(0, 300))))
    flag = f"--mil-stabilize-fp16=inputs={save_inputs(tmp_path, p.inputs)}"
    done = tool("mil-opt", finish(p, tmp_path), flag, "-o", tmp_path / "out.mil", status=1)
    assert "square 'y': output 'y' is fp16 but takes values in [" in done.stderr
    assert not (tmp_path / "out.mil").exists()


def test_a_sample_that_does_not_fit_is_refused(tmp_path):
    p = Program()
    p.op("relu", FULL, name="y", x=p.input("x", FULL))
    flag = f"--mil-stabilize-fp16=inputs={save_inputs(tmp_path, {'x': np.zeros(3)})}"
    message = tool("mil-opt", finish(p, tmp_path), flag, status=1).stderr
    assert "input 'x' is tensor<fp64, [3]>; expected tensor<fp16, [6, 64]>" in message


def test_safe_forms_without_inputs_keep_the_values(tmp_path):
    p, x = Program(), normal(0, 12)
    given, row = p.input("x", h(x), [None, WIDTH]), Type("fp16", [None])
    p.output(p.op("softplus", given, name="softplus", x=given))
    p.output(p.op("reduce_log_sum_exp", row, name="whole", x=given, axes=[1]))
    p.output(p.op("reduce_log_sum", row, name="parts", x=p.op("exp", given, x=given), axes=[1]))
    squares = p.op("reduce_sum_square", row, x=p.op("mul", given, x=given, y=h(8)), axes=[1])
    p.output(p.op("sqrt", row, name="length", x=squares))
    p.output(p.op("rsqrt", row, name="reciprocal", x=squares, epsilon=h(60000)))
    once, twice = tmp_path / "once.mil", tmp_path / "twice.mil"
    model = p.save(tmp_path / "m.mlmodelc")
    assert "repaired 5 ops" in tool("mil-opt", model, "--mil-stabilize-fp16", "-o", once).stdout
    assert "nothing to repair" in tool("mil-opt", once, "--mil-stabilize-fp16", "-o", twice).stdout

    total, lengths = np.logaddexp.reduce(x, 1), np.linalg.norm(8 * x, axis=1)
    expected = {"softplus": np.logaddexp(x, 0), "whole": total, "parts": total, "length": lengths}
    assert_right_in_fp16(once, p.inputs, expected | {"reciprocal": (lengths**2 + 60000) ** -0.5})
