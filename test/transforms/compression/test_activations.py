"""--mil-quantize-activations, against NumPy."""

import numpy as np
import pytest

from support import Program, Type, optimize, relative_error, run, tool
from support.calibration import noise, save_samples
from support.models import op_counts

W = noise(0, 64, 64) / 8
SAMPLES = [noise(seed, 16, 64) + 1 for seed in (1, 2, 3)]


def block(folder, opset="ios17"):
    """`y = tanh(abs(relu(linear(x)) + x))`"""
    p = Program(opset)
    x = p.input("x", SAMPLES[0])
    hidden = p.op(
        "relu", x, x=p.op("linear", x, x=x, weight=p.const(W, "w", blob=True), bias=0 * W[0])
    )
    p.output(
        p.op("tanh", x, name="y", x=p.op("abs", x, x=p.op("add", x, name="sum", x=hidden, y=x)))
    )
    samples = save_samples(folder / "samples", ({"x": x} for x in SAMPLES))
    return p.save(folder / "m.mlmodelc"), f"--mil-quantize-activations=inputs={samples}"


@pytest.mark.parametrize("symmetric", [True, False])
def test_pairs_span_the_samples(tmp_path, symmetric):
    def rounded(value, seen):
        low, high = min(seen.min(), 0), max(seen.max(), 0)
        scale = max(-low, high) / 127 if symmetric else (high - low) / 255
        zero = 0 if symmetric else np.round(-128 - low / scale)
        return (np.clip(np.round(value / scale) + zero, -128, 127) - zero) * scale

    model, flag = block(tmp_path)
    out = optimize(model, tmp_path / "o.mlpackage", f"{flag} symmetric={symmetric:d}")
    assert op_counts(out)["quantize"] == op_counts(out)["dequantize"] == 3
    seen, unseen = np.float64(SAMPLES), noise(9, 16, 64)
    hidden = np.maximum(seen @ W.T, 0)
    x = rounded(unseen, seen)
    expected = np.tanh(abs(rounded(rounded(np.maximum(x @ W.T, 0), hidden) + x, hidden + seen)))
    # A tie may round either way.
    assert np.mean(abs(run(out, {"x": unseen})["y"] - expected) < 1e-5) > 0.97


def test_w8a8_is_valid_and_a_second_pass_adds_nothing(tmp_path):
    model, flag = block(tmp_path)
    passes = flag, "--mil-quantize", flag, "--mil-verify-coreml"
    out, x = optimize(model, tmp_path / "o.mlpackage", *passes), SAMPLES[0]
    assert op_counts(out)["quantize"] == 3 and op_counts(out)["constexpr_affine_dequantize"] == 1
    assert relative_error(run(out, {"x": x})["y"], np.tanh(abs(np.maximum(x @ W.T, 0) + x))) < 0.03


@pytest.mark.parametrize(("options", "pairs"), [("ops=linear", 2), ("exclude=sum,w", 0)])
def test_ops_can_be_left_out(tmp_path, options, pairs):
    model, flag = block(tmp_path)
    out = optimize(model, tmp_path / "o.mlmodelc", f"{flag} {options}")
    assert op_counts(out).get("quantize", 0) == pairs


@pytest.mark.parametrize("low", [-np.inf, -1e4])
def test_a_mask_is_not_rounded(tmp_path, low):
    p = Program()
    x, mask = p.input("x", noise(0, 4, 4)), p.input("mask", np.triu(np.full((4, 4), low), 1))
    p.output(p.op("softmax", Type("fp32", (4, 4)), name="y", x=p.op("add", x, x=x, y=mask)))
    flag = f"--mil-quantize-activations=inputs={save_samples(tmp_path / 's', [p.inputs])}"
    out = optimize(p.save(tmp_path / "m.mlmodelc"), tmp_path / "o.mlmodelc", flag)
    assert "quantize" not in op_counts(out)


def test_refusals(tmp_path):
    model, flag = block(tmp_path, "ios16")
    assert "--mil-raise-opset=opset=ios17" in tool("mil-opt", model, flag, status=1).stderr
    assert "ops has 'relu'" in tool("mil-opt", model, f"{flag} ops=relu", status=1).stderr
    assert "no samples" in tool("mil-opt", model, "--mil-quantize-activations", status=1).stderr
