"""Replacing weights and merging adapters, against NumPy."""

import json
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support import relative_error
from support.edits import layer, normal, opened, shipped
from support.program import Program

mil_mlir = pytest.importorskip("mil_mlir")

W = [normal(8, 8), normal(8, 8)]
X, DOWN, UP = normal(1, 8), normal(2, 8), normal(8, 2)


def write_safetensors(path, tensors):
    """A uint16 array stands for bfloat16. The header leaves the data unaligned."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in tensors.items():
        dtype = {"float32": "F32", "float16": "F16", "uint16": "BF16"}[array.dtype.name]
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


@pytest.fixture
def model(tmp_path):
    """Two layers in fp16, named as coremltools names those of a wrapped module."""
    p = Program()
    h = p.input("x", X.astype(np.float16))
    for i, weight in enumerate(W):
        stored = p.const(weight.astype(np.float16), f"net_layers_{i}_q_weight_to_fp16", blob=True)
        h = p.op("linear", h, "hy"[i], x=h, weight=stored, bias=np.zeros(8, np.float16))
    p.output(h)
    return opened(p, tmp_path / "m")


def check(model, folder, first, second):
    y = shipped(model, folder)[0].predict({"x": X})["y"]
    assert relative_error(y, X @ first.T @ second.T) < 3e-3


@pytest.mark.parametrize("start", ["", "net.", "module.net.", "Net."])
def test_weights_are_found_by_their_names_in_pytorch(model, tmp_path, start):
    new = normal(8, 8)
    check(model.replace_weights({f"{start}layers.1.q.weight": new}), tmp_path, W[0], new)


def test_safetensors_of_each_float(model, tmp_path):
    half, brain = normal(8, 8).astype(np.float16), normal(8, 8).view(np.uint32) >> 16
    tensors = {"layers.0.q.weight": half, "layers.1.q.weight": brain.astype(np.uint16)}
    file = write_safetensors(tmp_path / "w.safetensors", tensors)
    check(model.replace_weights(file), tmp_path, half, (brain << 16).view(np.float32))

    whole = file.read_bytes()
    for length in (0, 7, 20, len(whole) - 1):
        file.write_bytes(whole[:length])
        with pytest.raises(mil_mlir.Error, match=r"w\.safetensors.*cut short"):
            model.replace_weights(file)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"layers.2.q.weight": W[0]}, "match no constant, such as 'layers.2.q.weight'"),
        ({"q.weight": W[0]}, "choose with prefix="),
        ({"layers.0.q.weight": W[0], "head.bias": W[0]}, "partial=true skips them"),
        ({"layers.0.q.weight": W[0], "layers_0.q.weight": W[0]}, "both name the constant"),
        ({"layers.0.q.weight": W[0].reshape(4, 16)}, r"has shape \[4, 16\]"),
        ({"layers.0.q.weight": W[0] * 1e6}, "too large"),
        ({}, "no weights"),
    ],
)
def test_weights_that_do_not_fit_are_refused(model, weights, message):
    with pytest.raises(mil_mlir.Error, match=message):
        model.replace_weights(weights)


def test_a_prefix_and_a_partial_file(model, tmp_path, capfd):
    weights = {"q.weight": W[0], "absent": W[0]}
    check(model.replace_weights(weights, prefix="net.layers.1", partial=True), tmp_path, W[0], W[0])
    assert "1 of the 2 weights match no constant" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("down", "up"),
    [
        ("base_model.model.layers.0.q.lora_A.weight", "base_model.model.layers.0.q.lora_B.weight"),
        ("layers.0.q.lora_A.default.weight", "layers.0.q.lora_B.default.weight"),
        ("unet.net.layers.0.q.lora.down.weight", "unet.net.layers.0.q.lora.up.weight"),
        ("lora_unet_layers_0_q.lora_down.weight", "lora_unet_layers_0_q.lora_up.weight"),
    ],
)
def test_adapters_of_each_library(model, tmp_path, down, up):
    merged = model.merge_lora({down: DOWN, up: UP}, alpha=3, scale=0.5)
    check(merged, tmp_path, W[0] + 0.75 * UP @ DOWN, W[1])


@pytest.mark.parametrize(
    ("config", "delta"),
    [
        ({"lora_alpha": 8}, 4 * UP @ DOWN),
        ({"lora_alpha": 8, "use_rslora": True}, 8 / 2**0.5 * UP @ DOWN),
        ({"lora_alpha": 8, "fan_in_fan_out": True}, 4 * (UP @ DOWN).T),
    ],
)
def test_a_folder_of_peft_with_a_new_head(model, tmp_path, config, delta):
    head = normal(8, 8)
    tensors = {"0.q.lora_A.weight": DOWN, "0.q.lora_B.weight": UP, "1.q.weight": head}
    tensors = {f"base_model.model.layers.{key}": value for key, value in tensors.items()}
    write_safetensors(tmp_path / "adapter_model.safetensors", tensors)
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    check(model.merge_lora(tmp_path), tmp_path, W[0] + delta, head)


def test_an_embedding_and_a_convolution(tmp_path):
    table, kernel = normal(5, 8), normal(8, 1, 3)
    p = Program()
    ids = p.input("ids", [[3]])
    stored = p.const(table, "embed_weight")
    rows = p.op("gather", normal(1, 1, 8), x=stored, indices=ids, axis=0)
    p.output(p.op("conv", normal(1, 8, 6), "y", x=rows, weight=p.const(kernel, "conv_weight")))
    a, down = normal(2, 5), normal(2, 1, 3)
    adapter = {
        "embed.lora_embedding_A": a,
        "embed.lora_embedding_B": UP,
        "embed.alpha": 2.0,
        "conv.lora_down.weight": down,
        "conv.lora_up.weight": UP[..., None],
        "conv.alpha": 1.0,
    }
    merged, _ = shipped(opened(p, tmp_path / "m").merge_lora(adapter), tmp_path)
    row, taps = (table + (UP @ a).T)[3], kernel[:, 0] + 0.5 * UP @ down[:, 0]
    expected = [[np.correlate(row, tap) for tap in taps]]
    assert_allclose(merged.predict(p.inputs)["y"], expected, atol=1e-5)


def test_a_compressed_weight_becomes_dense(tmp_path, capfd):
    weight = np.sign(normal(8, 8))
    model = opened(layer(weight), tmp_path / "m").optimize("mil-palettize{bits=1 min-size=1}")
    merged = model.merge_lora({"fc.lora_A.weight": DOWN, "fc.lora_B.weight": UP})
    warnings = capfd.readouterr().err
    assert "now dense" in warnings and "found no alpha" in warnings
    y = shipped(merged, tmp_path)[0].predict({"x": X})["y"]
    assert_allclose(y, np.maximum(X @ (weight + UP @ DOWN).T, 0), atol=1e-5)


@pytest.mark.parametrize("then", ["mil-optimize", "mil-cast-fp16", "mil-quantize{min-size=1}"])
@pytest.mark.parametrize("folded", ["scale", "shift"])
def test_a_weight_that_a_fold_has_used_is_refused(tmp_path, folded, then):
    p = Program()
    h = p.input("x", X)
    if folded == "shift":
        h = p.op("layer_norm", X, x=h, axes=[-1], gamma=np.ones(8), beta=X[0])
    h = p.op("linear", X, x=h, weight=p.const(W[0], "fc_weight", blob=True), bias=X[0])
    p.output(p.op("mul", X, "y", x=h, y=3.0) if folded == "scale" else h)
    optimized, _ = shipped(opened(p, tmp_path / "m").optimize().optimize(then), tmp_path)
    with pytest.raises(mil_mlir.Error, match="edit the weights before optimizing"):
        optimized.replace_weights({"fc.weight": W[1]})


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({}, "only one of its two matrices"),
        ({"layers.0.q.lora_B.weight": UP.T}, r"expected floats of \[rank, In\]"),
        ({"layers.0.q.lora_B.weight": UP[:4]}, r"has shape \[4, 8\]"),
        ({"layers.0.q.lora_magnitude_vector": X}, "expected plain LoRA"),
        ({"layers.0.q.lora_A.other.weight": DOWN}, "several adapters"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(model, extra, message):
    with pytest.raises(mil_mlir.Error, match=message):
        model.merge_lora({"layers.0.q.lora_A.weight": DOWN, **extra}, alpha=1)
