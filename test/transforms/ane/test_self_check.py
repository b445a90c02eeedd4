"""Given samples, --mil-cast-fp16 and --mil-prepare-ane check and repair their result."""

import re

import numpy as np
import pytest

from support import Program, Type, optimize, relative_error, run, tool
from support.drift import assert_right_in_fp16, save_inputs
from support.models import save_functions

PASSES = ["--mil-cast-fp16", "--mil-prepare-ane"]
SHAPE = (6, 64)
FULL, COLUMN = Type("fp16", SHAPE), Type("fp16", (6, 1))
LAST = {"axes": [-1], "keep_dims": True}
h = np.float16


def normal(scale=1.0, seed=0, shape=SHAPE):
    return h(np.random.default_rng(seed).normal(0, scale, shape)).astype(float)


def with_zeros():
    x = abs(normal())
    x[:, ::2] = 0
    return x


# Each of these builds a model whose output is `y`, and gives the value that `y` should have.


def floor_that_is_added(p):
    x = with_zeros()
    p.output(p.op("log", x, name="y", x=p.op("add", x, x=p.input("x", x), y=1e-10)))
    return np.log(x + 1e-10)


def floor_of_a_clip(p):
    x = with_zeros()
    p.output(p.op("log", x, name="y", x=p.op("clip", x, x=p.input("x", x), alpha=1e-12, beta=9.0)))
    return np.log(np.clip(x, 1e-12, 9))


def epsilon_of_a_layer_norm(p):
    x = normal() * np.logspace(-4, 0, 6)[:, None]
    p.output(p.op("layer_norm", x, name="y", x=p.input("x", x), axes=[-1], epsilon=1e-12))
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


def epsilon_of_a_spelled_norm(p):
    x = normal() * np.logspace(-5, 0, 6)[:, None]
    given, column = p.input("x", x), x[:, :1]
    mean = p.op("reduce_mean", column, x=p.op("square", x, x=given), **LAST)
    root = p.op("sqrt", column, x=p.op("add", column, x=mean, y=1e-12))
    p.output(p.op("real_div", x, name="y", x=given, y=root))
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-12)


def tiny_variances(p):
    variance = np.logspace(-10, 0, 6)
    x = (normal() * np.sqrt(variance)[:, None])[None]
    given = {"mean": np.zeros(6), "variance": variance, "epsilon": 1e-12}
    p.output(p.op("batch_norm", x, name="y", x=p.input("x", x), **given))
    return x / np.sqrt(variance + 1e-12)[:, None]


def frequencies_that_need_their_digits(p):
    steps, rates = np.arange(1000, 1006.0)[:, None], np.linspace(0.5, 1, 64)
    angles = p.op("mul", steps * rates, x=p.input("steps", steps), y=rates)
    p.output(p.op("sin", angles, name="y", x=angles))
    return np.sin(steps * rates)


def input_that_a_cast_blurs(p):
    x = normal() + 2000.1
    half = p.op("cast", FULL, x=p.input("x", x), dtype="fp16")
    p.output(p.op("sub", FULL, name="y", x=half, y=h(2000)))
    return x - 2000


def overflow_behind_a_nan(p):
    x, hide = normal(400), np.float16(np.arange(64) >= 60)
    mask = p.op("mul", hide, x=p.input("hide", hide), y=h(-np.inf))
    chances = p.op("softmax", hide, x=mask)
    scaled = p.op("mul", FULL, x=p.op("mul", hide, x=chances, y=h(60)), y=p.input("x", h(x)))
    mean = p.op("reduce_mean", COLUMN, x=p.op("square", FULL, x=scaled), **LAST)
    p.output(p.op("sqrt", COLUMN, name="y", x=mean))
    return np.sqrt((x[:, :60] ** 2).sum(-1, keepdims=True) / 64)


def overflow_in_a_branch(p):
    x = normal(300)
    given = p.input("x", h(x))
    blocks = [
        p.block([], lambda: [p.op("sqrt", FULL, x=p.op("square", FULL, x=given))]),
        p.block([], lambda: [given]),
    ]
    p.output(*p.ops("cond", [FULL], names=["y"], pred=p.input("pred", True), blocks=blocks))
    return abs(x)


FAULTS = [
    floor_that_is_added,
    floor_of_a_clip,
    epsilon_of_a_layer_norm,
    epsilon_of_a_spelled_norm,
    tiny_variances,
    frequencies_that_need_their_digits,
    input_that_a_cast_blurs,
    overflow_behind_a_nan,
    overflow_in_a_branch,
]


def check(folder, p, flag, options="", status=0):
    """The result's path, and the messages."""
    model, out = p.save(folder / "m.mlmodelc"), folder / "out.mlpackage"
    flag = f"{flag}=inputs={save_inputs(folder, p.inputs)} {options}"
    return out, tool("mil-opt", model, flag, "-o", out, status=status).stderr


@pytest.mark.parametrize("flag", PASSES)
@pytest.mark.parametrize("build", FAULTS)
def test_what_departs_is_repaired(tmp_path, flag, build):
    p = Program()
    expected = build(p)
    out, _ = check(tmp_path, p, flag)
    assert_right_in_fp16(out, p.inputs, {"y": expected})


def long_chain(p):
    """Of its 43 ops, only the rounding of `raised` matters."""
    x, given = normal(), p.input("x", normal())
    for step in range(40):
        given, x = p.op("sin", x, x=given), np.sin(x)
        if step == 3:
            raised = p.op("add", x, name="raised", x=given, y=500.0)
            given = p.op("sub", x, name="lowered", x=raised, y=500.0)
    p.output(p.op("abs", x, name="y", x=given))
    return abs(x)


@pytest.mark.parametrize("flag", PASSES)
def test_the_report_has_the_error_and_the_few_ops_in_fp32(tmp_path, flag):
    p = Program()
    expected = long_chain(p)
    out, message = check(tmp_path, p, flag)
    error = relative_error(run(out, p.inputs, "--precision=fp16")["y"], expected)
    assert float(re.search(r"an error of (\S+)", message)[1]) == pytest.approx(error, rel=0.1)
    assert "ops in fp32: 2 of 43\n  kept in fp32: add 'raised'" in message


@pytest.mark.parametrize("first", [*PASSES, "--mil-stabilize-fp16"])
def test_what_was_kept_in_fp32_stays_so(tmp_path, first):
    p = Program()
    expected = input_that_a_cast_blurs(p)
    out, _ = check(tmp_path, p, first)
    for step, flags in enumerate([["--mil-optimize", "--mil-prepare-ane"], ["--mil-cast-fp16"]]):
        out = optimize(out, tmp_path / f"again{step}.mlmodelc", *flags)
        assert_right_in_fp16(out, p.inputs, {"y": expected})


@pytest.mark.parametrize("flag", PASSES)
def test_past_the_tolerance_nothing_is_written(tmp_path, flag):
    p = Program()
    x = p.op("mul", FULL, x=p.input("x", h(normal())), y=p.const(h(normal(seed=1)), "gain"))
    p.output(p.op("tanh", FULL, name="y", x=x))
    out, message = check(tmp_path, p, flag, "tolerance=1e-5", status=1)
    assert "tanh 'y' near 'gain'" in message and "at most 1e-05" in message
    assert not out.exists()
    assert "expected a positive number" in check(tmp_path, p, flag, "tolerance=0", status=1)[1]


@pytest.mark.parametrize("flag", PASSES)
def test_a_nan_with_no_repair_is_refused(tmp_path, flag):
    p = Program()
    p.output(p.op("sqrt", normal(), name="y", x=p.input("x", normal())))
    assert "sqrt 'y': makes NaN" in check(tmp_path, p, flag, status=1)[1]


@pytest.mark.parametrize("flag", PASSES)
def test_without_samples_nothing_is_checked(tmp_path, flag):
    p = Program()
    floor_that_is_added(p)
    done = tool("mil-opt", p.save(tmp_path / "m.mlmodelc"), flag, "-o", "/dev/null")
    assert done.stderr.count("nothing was checked") == 1


def cached(tokens):
    """Writes the squares' roots of its tokens into a cache."""
    p, rows, cache = Program(function=f"tokens_{tokens}"), Type("fp16", (tokens, 64)), FULL
    state = p.state("cache", cache)
    roots = p.op("sqrt", rows, x=p.op("square", rows, x=p.input("x", rows)))
    places = p.op("add", np.arange(tokens), x=p.input("position", [0]), y=np.arange(tokens))
    old = p.op("read_state", cache, input=state)
    new = p.op("scatter", cache, data=old, indices=places, updates=roots)
    p.ops("write_state", [], input=state, data=new)
    p.output(p.op("identity", places, x=places))
    return p


def test_a_sample_serves_the_functions_that_it_fits_and_their_states(tmp_path):
    model = save_functions(tmp_path / "m.mlmodelc", cached(1), cached(4))
    sample = {"x": normal(300, shape=(4, 64)), "position": [2]}
    flag = f"--mil-prepare-ane=inputs={save_inputs(tmp_path, sample)}"
    message = tool("mil-opt", model, flag, "-o", tmp_path / "out.mlmodelc").stderr
    assert "function 'tokens_4' has an error of" in message
    assert "warning: --mil-prepare-ane: no sample fits function 'tokens_1'" in message
    outputs = run(tmp_path / "out.mlmodelc", sample, "--function=tokens_4", "--precision=fp16")
    assert relative_error(outputs["cache"][2:], abs(sample["x"])) < 1e-3


def verified(folder, p, flag):
    sample = save_inputs(folder, p.inputs)
    flags = [f"{flag}=inputs={sample}", "--mil-verify-numerics", f"--inputs={sample}"]
    return tool("mil-opt", p.save(folder / "m.mlmodelc"), *flags, "-o", "/dev/null").stderr


@pytest.mark.parametrize("flag", [*PASSES, "--mil-stabilize-fp16"])
@pytest.mark.parametrize(
    ("build", "remark"),
    [(overflow_behind_a_nan, "NaN of 'y' finite"), (input_that_a_cast_blurs, "toward its value")],
)
def test_the_verifier_accepts_a_repair(tmp_path, flag, build, remark):
    p = Program()
    build(p)
    assert remark in verified(tmp_path, p, flag)


def test_the_verifier_says_when_the_baseline_overflows(tmp_path):
    p, x = Program(), normal() * 1e5
    half = p.op("cast", FULL, name="half", x=p.input("x", x), dtype="fp16")
    p.output(p.op("cast", x, name="y", x=p.op("relu", FULL, x=half), dtype="fp32"))
    message = verified(tmp_path, p, "--mil-stabilize-fp16")
    assert re.search("the baseline itself overflows: .* cast 'half' is too large", message)


def test_parameters_that_only_fp32_has_stay_so(tmp_path):
    p = Program("ios16")
    given = {
        "x": p.input("x", np.ones((1, 1, 4, 4))),
        "roi": p.input("roi", np.ones((1, 1, 4, 1, 1))),
    }
    p.output(p.op("crop_resize", np.ones((1, 1, 1, 1, 1)), spatial_scale=0.1, **given))
    out = optimize(p.save(tmp_path / "m.mlmodelc"), tmp_path / "out.mil", "--mil-cast-fp16")
    assert re.search(r"tensor<fp16, .* = crop_resize\(.*spatial_scale = fp32", out.read_text())
