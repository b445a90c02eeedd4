"""Splitting a model into parts that mil-run chains."""

import numpy as np
import pytest

from support import Program, Type, relative_error, run, tool
from support.containers import flexible
from support.models import save_functions, statistics, weight_file_size

LAYERS, WIDTH, HIDDEN = 6, 16, 64
RNG = np.random.default_rng(0)
WEIGHTS = [
    [
        (RNG.standard_normal(shape) / 8).astype(np.float32)
        for shape in ((HIDDEN, WIDTH), (WIDTH, HIDDEN))
    ]
    for _ in range(LAYERS)
]


def stack(function="main", rows=2, declared=None):
    """Residual layers that share a boolean mask and a state, with the results of one call."""
    p = Program(function=function)
    x = RNG.standard_normal((rows, WIDTH)).astype(np.float32)
    narrow, wide = (Type("fp32", (declared[0] if declared else rows, n)) for n in (WIDTH, HIDDEN))
    value = p.input("x", x, declared)
    p.input("unused", np.float32([0]))
    calls = p.state("calls", np.float16([0]))
    mask, where = p.op("greater", Type("bool", narrow.shape), x=value, y=0.0), x > 0
    expected = {"calls": np.float16([LAYERS])}
    for layer, (up, down) in enumerate(WEIGHTS):
        hidden = p.op("relu", wide, x=p.op("linear", wide, x=value, weight=p.const(up, blob=True)))
        change = p.op("linear", narrow, x=hidden, weight=p.const(down, blob=True))
        change = p.op("select", narrow, cond=mask, a=change, b=0.0)
        value = p.op("add", narrow, name=f"layer{layer}", x=value, y=change)
        x = x + np.where(where, np.maximum(x @ up.T, 0) @ down.T, 0)
        count = p.op("read_state", np.float16([0]), input=calls)
        p.ops("write_state", [], input=calls, data=p.op("add", count, x=count, y=np.float16(1)))
        if layer in (1, LAYERS - 1):
            p.output(value)
            expected[value.name] = x
    return p, expected


def split(model, *flags, suffix="mlmodelc"):
    tool("mil-opt", model, *flags, "-o", model.parent / f"out.{suffix}")
    return sorted(model.parent.glob(f"out.part*.{suffix}"))


def check(parts, p, expected):
    outputs = run(parts[0], p.inputs, *parts[1:], f"--function={p.function}", engine="reference")
    for name, value in expected.items():
        assert relative_error(outputs[name], value) < 1e-6, name


@pytest.mark.parametrize("suffix", ["mlmodelc", "mlpackage"])
def test_functions_are_cut_between_the_same_layers(tmp_path, suffix):
    functions = [stack(), stack("prefill", 5)]
    model = save_functions(tmp_path / "in.mlmodelc", *(p for p, _ in functions))
    parts = split(model, "--split-parts=3", suffix=suffix)
    assert [statistics(part)["weight_bytes"] for part in parts] == [4 * 4 * WIDTH * HIDDEN] * 3
    for p, expected in functions:
        check(parts, p, expected)
    # Only the narrow values cross, and the mask as a type that Core ML takes.
    text = tool("mil-opt", parts[1], "--export-mil").stdout
    header = next(line for line in text.splitlines() if "func main" in line)
    assert f"{HIDDEN}]" not in header
    assert "tensor<int32, [2, 16]>" in header
    assert "state<tensor<fp16, [1]>> calls" in header


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_state_is_read_again_unless_it_has_changed(tmp_path, overwritten):
    p = Program()
    x, old = np.ones((1, WIDTH), np.float16), np.full((1, WIDTH), 3, np.float16)
    value, cache = p.input("x", x), p.state("cache", old)
    before = p.op("read_state", old, name="before", input=cache)
    if overwritten:
        p.ops("write_state", [], input=cache, data=value)
    for factor in (2, 4):
        weight = p.const(factor * np.eye(WIDTH, dtype=np.float16), blob=True)
        value = p.op("add", x, x=p.op("linear", x, x=value, weight=weight), y=before)
    p.output(value)
    parts = split(p.save(tmp_path / "in.mlmodelc"), "--split-parts=2")
    assert ("read_state" in (parts[1] / "model.mil").read_text()) != overwritten
    check(parts, p, {value.name: (2 * x + old) * 4 + old})


def test_a_computed_weight_stays_with_its_product(tmp_path):
    p = Program()
    x, first = np.ones((1, 4), np.float32), np.eye(4, dtype=np.float32)
    second, bias = np.ones((4, 64), np.float32), np.ones(64, np.float32)
    value = p.op("linear", x, x=p.input("x", x), weight=p.const(first, blob=True))
    weight = p.op("transpose", second.T, x=p.const(second, blob=True), perm=[1, 0])
    p.output(
        p.op("linear", x @ second, name="y", x=value, weight=weight, bias=p.const(bias, blob=True))
    )
    model = p.save(tmp_path / "in.mlmodelc")
    check(split(model, "--split-parts=2"), p, {"y": x @ second + bias})
    refused = tool("mil-opt", model, "--split-parts=3", "-o", tmp_path / "no.mlmodelc", status=1)
    assert "expected at most 2" in refused.stderr


def test_one_result_of_an_op_is_extracted_as_an_input(tmp_path):
    p, half = Program(), np.float32([0])
    x = p.input("x", np.float32([1, 2]))
    a, b = p.ops("split", [half, half], names=["a", "b"], x=x, num_splits=2, axis=0)
    p.output(p.op("add", half, name="y", x=a, y=b))
    model, part = p.save(tmp_path / "in.mlmodelc"), tmp_path / "part.mlmodelc"
    tool("mil-opt", model, "--mil-extract=inputs=a", "-o", part)
    assert run(part, p.inputs | {"a": np.float32([40])}, engine="reference")["y"] == [42]


def test_parts_stay_below_a_size(tmp_path):
    p, expected = stack()
    parts = split(p.save(tmp_path / "in.mlmodelc"), "--split-max-bytes=13000")
    assert len(parts) == 4
    assert all(weight_file_size(part) <= 13000 for part in parts)
    check(parts, p, expected)


def test_a_part_left_from_a_longer_split_gets_a_warning(tmp_path):
    model = stack()[0].save(tmp_path / "in.mlmodelc")
    split(model, "--split-parts=3")
    done = tool("mil-opt", model, "--split-parts=2", "-o", tmp_path / "out.mlmodelc")
    assert "out.part3.mlmodelc' is not a part of this split" in done.stderr


ONE_TO_NINE_ROWS = flexible(x=([2, 16], [[1, 9], [16, 16]]))


def test_a_later_part_takes_an_extent_that_shrinks_as_the_input_grows(tmp_path):
    p = Program()
    p.function_attributes = ONE_TO_NINE_ROWS
    x = p.input("x", np.ones((1, WIDTH), np.float32), (None, WIDTH))
    shape = p.op("sub", [0, 0], x=[10, 2 * WIDTH], y=p.op("shape", [0, 0], x=x))
    value = p.op("fill", Type("fp32", (None, WIDTH)), shape=shape, value=1.0)
    expected = np.ones((9, WIDTH), np.float32)
    for weight in WEIGHTS[0]:
        rows = Type("fp32", (None, len(weight)))
        value = p.op("linear", rows, x=value, weight=p.const(weight, blob=True))
        expected = expected @ weight.T
    p.output(value)
    parts = split(p.save(tmp_path / "in.mlmodelc"), "--split-parts=2")
    check(parts, p, {value.name: expected})


def test_flexible_shapes_reach_later_parts(tmp_path):
    p, expected = stack(rows=7, declared=(None, WIDTH))
    p.function_attributes = ONE_TO_NINE_ROWS
    parts = split(p.save(tmp_path / "in.mlmodelc"), "--split-parts=2")
    assert '{"layer2", [[1, 9], [16, 16]]}' in (parts[1] / "model.mil").read_text()
    check(parts, p, expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--split-parts=13"],
            "cannot split into 13 parts with weights in each; expected at most 12",
        ),
        (["--split-max-bytes=4000"], "weights of 4288 bytes must stay together"),
        (["--split-parts=0"], "--split-parts is 0; expected 1 or more"),
        (["--split-parts=2", "--split-max-bytes=9"], "expected one of them"),
        (["--split-states"], "--split-states needs --split-parts"),
    ],
)
def test_refusals(tmp_path, flags, message):
    model = stack()[0].save(tmp_path / "in.mlmodelc")
    assert (
        message in tool("mil-opt", model, *flags, "-o", tmp_path / "out.mlmodelc", status=1).stderr
    )
    assert not list(tmp_path.glob("out*"))
