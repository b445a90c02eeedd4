"""Faults planted in the first layers of the reference models."""

import re
import shutil

import numpy as np
import pytest

from support import SHARED, run, tool
from support.drift import assert_right_in_fp16, drift, stabilize

pytestmark = pytest.mark.shared


def first_layer(folder, source, options):
    """A part of a model with random weights, and random inputs for it."""
    cut, model = folder / "cut.mil", folder / "layer.mlmodelc"
    tool("mil-opt", SHARED / "models" / source, f"--mil-extract={options}", "-o", cut)
    tool("mil-translate", cut, "--random-weights", "-o", model)
    signature = re.search(r"func .*", cut.read_text())[0]
    rng = np.random.default_rng(0)
    inputs = {}
    for dtype, shape, name in re.findall(r"tensor<(\w+), \[([\d, ]+)\]> (\w+)", signature):
        values = rng.normal(size=[int(extent) for extent in shape.split(",")])
        inputs[name] = values.astype(dtype.replace("fp", "float"))
    return model, inputs


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    options = "function=prefill4 outputs=linear_0_cast_fp16"
    return first_layer(tmp_path_factory.mktemp("llm"), "hybrid-llm.mil", options)


@pytest.fixture(scope="module")
def asr(tmp_path_factory):
    options = "inputs=input_3_cast_fp16,pos_idx outputs=input_11_cast_fp16"
    model, inputs = first_layer(tmp_path_factory.mktemp("asr"), "asr-decoder.mil", options)
    inputs["pos_idx"][:] = 3
    inputs["attention_mask"][:] = np.where(np.arange(108) < 50, 0, -np.inf)
    return model, inputs


def plant(folder, model, name, *statements):
    """Replaces the op that makes `name`. In `statements`, $T is that value's type."""
    copy = shutil.copytree(model, folder / "planted.mlmodelc")
    text = (copy / "model.mil").read_text()
    ((line, declared),) = re.findall(rf"^ *((\S.*?) {name} = .*)$", text, re.MULTILINE)
    (copy / "model.mil").write_text(
        text.replace(line, "\n".join(statements).replace("$T", declared))
    )
    return copy


def check(folder, model, inputs, culprit, expected):
    assert drift(folder, model, inputs, status=1)["first_failure"] == culprit
    repaired, changes = stabilize(folder, model, inputs)
    assert 0 < len(changes) <= 6
    assert_right_in_fp16(repaired, inputs, expected)


def in_fp32(model, inputs):
    return run(model, inputs, engine="reference")


def value_of(model, pattern):
    return re.search(pattern, (model / "model.mil").read_text())[1]


def test_a_square_that_overflows_inside_a_norm(tmp_path, llm):
    model, inputs = llm
    inputs = {"hidden": inputs["hidden"] * 300}
    square = value_of(model, r"(\w+) = mul\(x = hidden, y = hidden\)")
    check(tmp_path, model, inputs, square, in_fp32(model, inputs))


def test_an_epsilon_that_rounds_to_zero(tmp_path, llm):
    model, inputs = llm
    inputs = {"hidden": inputs["hidden"] * np.float16([[1], [1], [0], [1]])}
    epsilon = value_of(model, r"add\(x = variance_1_cast_fp16, y = (\w+)\)")
    cast = f'$T {epsilon} = cast(dtype = string("fp16"), x = fp32(1e-9));'
    planted = plant(tmp_path, model, epsilon, cast)
    root_epsilon = value_of(model, r"rsqrt\(epsilon = (\w+)")
    planted = plant(
        tmp_path / "again", planted, root_epsilon, f"fp16 {root_epsilon} = const()[val = fp16(0)];"
    )
    check(tmp_path, planted, inputs, epsilon, in_fp32(model, inputs))


def test_an_unshifted_exp(tmp_path, asr):
    model, inputs = asr
    inputs = inputs | {"attention_mask": inputs["attention_mask"] + 12}
    planted = plant(
        tmp_path,
        model,
        "softmax_0_cast_fp16",
        "$T power = exp(x = add_0_cast_fp16);",
        "tensor<fp16, [1, 8, 1, 1]> total = reduce_sum(x = power,",
        "axes = tensor<int32, [1]>([-1]), keep_dims = bool(true));",
        "$T softmax_0_cast_fp16 = real_div(x = power, y = total);",
    )
    check(tmp_path, planted, inputs, "power", in_fp32(model, inputs))


def test_a_residual_that_passes_the_largest_number(tmp_path, asr):
    model, inputs = asr
    planted = plant(
        tmp_path,
        model,
        "input_9_cast_fp16",
        "$T stream = mul(x = input_3_cast_fp16, y = fp16(15000));",
        "$T grown = add(x = stream, y = stream);",
        "$T input_9_cast_fp16 = add(x = grown, y = linear_3_cast_fp16);",
    )
    check(tmp_path, planted, inputs, "grown", in_fp32(planted, inputs))


def test_a_fully_masked_row(tmp_path, asr):
    model, inputs = asr
    masked = inputs | {"attention_mask": np.full((1, 1, 1, 108), -np.inf, np.float32)}
    # With keys of zeros, and the new one put out of range, every key gets the same weight.
    even = {
        "attention_mask": np.zeros_like(masked["attention_mask"]),
        "k_cache_0": 0 * inputs["k_cache_0"],
    }
    nowhere = {"pos_idx": inputs["pos_idx"] + 1000}
    check(
        tmp_path,
        model,
        masked | nowhere,
        "softmax_0_cast_fp16",
        in_fp32(model, inputs | even | nowhere),
    )


@pytest.mark.parametrize("layer", ["llm", "asr"])
def test_a_healthy_layer_is_left_alone(tmp_path, request, layer):
    model, inputs = request.getfixturevalue(layer)
    assert drift(tmp_path, model, inputs)["first_failure"] is None
    assert stabilize(tmp_path, model, inputs)[1] == []
