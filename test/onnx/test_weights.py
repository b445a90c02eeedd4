"""Weights stay as small in ONNX as in the model, and may go to a side file."""

import numpy as np
import pytest

import onnx
from support import Packed, Program, optimize, relative_error, run
from support.containers import linear, refusal, tree
from support.onnx_runs import Session, export, node_kinds

RNG = np.random.default_rng(0)
WEIGHT = RNG.standard_normal((256, 512)).astype(np.float16) / 16
FORMS = {
    "int8": "--mil-quantize=bits=8",
    "int4": "--mil-quantize=bits=4 block-size=32",
    "lut2": "--mil-palettize=bits=2",
    "lut4": "--mil-palettize=bits=4 group-size=16",
    "lut8": "--mil-palettize=bits=8",
}


def tied():
    """A table whose rows are looked up, and that then multiplies them."""
    p, rows = Program(), np.empty((1, 3, 512), np.float16)
    table = p.const(WEIGHT, "table", blob=True)
    x = p.op("gather", rows, x=table, indices=p.input("ids", [[7, 0, 255]]))
    p.output(p.op("linear", rows[..., :256], name="y", x=x, weight=table))
    return p


@pytest.mark.parametrize("form", FORMS)
def test_compression_is_kept(tmp_path, form):
    p = tied()
    package = optimize(p.save(tmp_path / "m.mlmodelc"), tmp_path / "m.mlpackage", FORMS[form])
    size = sum(map(len, tree(package).values()))
    assert size < 0.6 * WEIGHT.nbytes
    expected = run(package, p.inputs, engine="reference")["y"]
    for precision in ("declared", "fp32"):
        model = export(package, tmp_path / "m.onnx", f"--onnx-precision={precision}")
        assert model.stat().st_size < 1.02 * size
        assert ("DequantizeLinear" in node_kinds(model)) == form.startswith("int")
        found = Session(model, optimized := tmp_path / "optimized.onnx").run(p.inputs)["y"]
        assert relative_error(found, expected) < 1e-3
        # A palette is decoded as the model loads, which leaves the lookup of rows.
        assert node_kinds(optimized).count("Gather") <= 1


@pytest.mark.parametrize("precision", ["declared", "fp32"])
@pytest.mark.parametrize(("dtype", "blocks"), [("int8", 1), ("int4", 16), ("uint4", 16)])
def test_weights_are_fused_only_on_request(tmp_path, dtype, blocks, precision):
    p, x = Program(), RNG.standard_normal((1, 3, 512)).astype(np.float16)
    data, offset = RNG.integers(0, 8, WEIGHT.shape), RNG.integers(0, 8, (256, blocks))
    scale = RNG.uniform(0.01, 0.02, offset.shape).astype(np.float16)
    parts = {"data": Packed(dtype, data), "offset": Packed(dtype, offset), "scale": scale}
    weight = p.op("constexpr_blockwise_shift_scale", WEIGHT, **parts)
    p.output(p.op("linear", x[..., :256], name="y", x=p.input("x", x), weight=weight))
    dense = (data - offset.repeat(512 // blocks, 1)) * scale.repeat(512 // blocks, 1).astype(float)
    source, optimized = p.save(tmp_path / "m.mlmodelc"), tmp_path / "optimized.onnx"
    for flags, tolerance in [([], 1e-3), (["--onnx-fusable-weights"], 1e-2)]:
        model = export(source, tmp_path / "m.onnx", f"--onnx-precision={precision}", *flags)
        found = Session(model, optimized).run(p.inputs)["y"]
        assert ("MatMulNBits" in node_kinds(optimized)) == bool(flags)
        assert relative_error(found, x @ dense.T) < tolerance


def test_widening_keeps_the_weights_and_the_interface_small(tmp_path):
    source = linear(WEIGHT).save(tmp_path / "m.mlmodelc")
    assert node_kinds(export(source, tmp_path / "m.onnx")) == ["Gemm"]
    model = export(source, tmp_path / "m.onnx", "--onnx-precision=fp32")
    assert node_kinds(model) == ["Cast", "Cast", "Gemm", "Cast"]
    graph = onnx.load(model).graph
    assert [weight.name for weight in graph.initializer] == ["w"]
    types = {port.type.tensor_type.elem_type for port in [*graph.input, *graph.output]}
    assert types == {graph.initializer[0].data_type} == {onnx.TensorProto.FLOAT16}


def test_a_side_file_is_replaced_with_its_model(tmp_path):
    output = tmp_path / "out" / "m.onnx"
    output.parent.mkdir()
    for weight in (WEIGHT, -WEIGHT[:100]):
        p = linear(weight)
        source = p.save(tmp_path / "m.mlmodelc")
        found = Session(export(source, output, "--onnx-external-data")).run(p.inputs)["y"]
        assert relative_error(found[0], weight.sum(1, dtype=float)) < 1e-3
        saved = tree(output.parent)
        assert set(saved) == {"m.onnx", "m.onnx.data"}
        assert saved["m.onnx.data"] == weight.tobytes()
    (source / "weights" / "weight.bin").unlink()
    assert "weight.bin" in refusal(source, output, "--onnx-external-data")
    assert tree(output.parent) == saved


@pytest.mark.long
def test_weights_past_2_gb_go_to_a_side_file(tmp_path):
    p, like = Program(), np.empty(1 << 14, np.float16)
    index = p.input("i", np.int32(3))
    for number in range(2):
        table = np.full((33_000, like.size), number + 1, np.float16)
        p.output(
            p.op("gather", like, name=f"y{number}", x=p.const(table, blob=True), indices=index)
        )
    model = export(p.save(tmp_path / "m.mlmodelc"), tmp_path / "m.onnx")
    assert model.with_name("m.onnx.data").stat().st_size > 2**31
    assert [set(y) for y in Session(model).run(p.inputs).values()] == [{1}, {2}]
