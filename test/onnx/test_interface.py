"""Names, flexible extents, states, functions, descriptions and pipelines in ONNX."""

import json

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb

import mil_mlir
import onnx
from support import Program, Type, optimize
from support.containers import flexible, linear, refusal
from support.converted import BOXES, SCORES, convert, detector
from support.models import save_functions
from support.onnx_runs import Session, export, node_kinds


def dimensions(model):
    graph = onnx.load(model).graph
    return {
        port.name: [d.dim_param or d.dim_value for d in port.type.tensor_type.shape.dim]
        for port in [*graph.input, *graph.output]
    }


def properties(model):
    return {entry.key: entry.value for entry in onnx.load(model).metadata_props}


def test_equal_extents_share_a_name(tmp_path):
    p = Program()
    a, b = (p.input(name, Type("fp32", [None, 3])) for name in "ab")
    p.output(p.op("concat", Type("fp32", [None, 6]), name="wide", values=[a, b], axis=1))
    p.output(p.op("concat", Type("fp32", [None, 3]), name="tall", values=[a, b], axis=0))
    p.function_attributes = flexible(a=[[2, 3], [5, 3]], b=[[2, 3], [5, 3]])
    model = export(p.save(tmp_path / "m.mlmodelc"), tmp_path / "m.onnx")
    rows = "a_dim0"
    assert dimensions(model) == {
        "a": [rows, 3], "b": [rows, 3], "wide": [rows, 6], "tall": ["tall_dim0", 3],
    }  # fmt: skip
    assert json.loads(properties(model)["a.shapes"]) == [[2, 3], [5, 3]]
    for count in (2, 5):
        x = np.arange(3.0 * count).reshape(count, 3)
        found = Session(model).run({"a": x, "b": -x})
        np.testing.assert_array_equal(found["tall"], np.vstack([x, -x]))


@pytest.mark.parametrize("precision", ["declared", "fp32"])
def test_a_cache_of_all_layers_is_joined_once(tmp_path, precision):
    p, whole, row = Program(), np.zeros((3, 8, 2), np.float16), np.float16([[1, 2]])
    cache, x, at = p.state("cache", whole), p.input("x", row), p.input("at", [0])
    end = p.op("add", at, x=at, y=1)
    for layer in range(3):
        bounds = {
            name: p.op("concat", [0] * 3, values=[p.const([i]), bound, p.const([j])], axis=0)
            for name, i, bound, j in [("begin", layer, at, 0), ("end", layer + 1, end, 2)]
        } | {"squeeze_mask": [True, False, False]}
        old = p.op("read_state", whole, input=cache)
        p.ops(
            "write_state",
            [],
            input=cache,
            data=p.op("slice_update", whole, x=old, update=x, **bounds),
        )
        now = p.op("read_state", whole, input=cache)
        seen = p.op("slice_by_index", Type("fp16", [None, 2]), x=now, **bounds)
        x = p.op("add", Type("fp16", [None, 2]), x=seen, y=seen, name=f"y{layer}")
    p.output(x)
    source = p.save(tmp_path / "m.mlmodelc")
    model = export(source, tmp_path / "m.onnx", f"--onnx-precision={precision}")
    assert list(dimensions(model)) == ["cache", "x", "at", "y2", "cache_out"]
    joins = [n for n in onnx.load(model).graph.node if n.op_type == "Concat" and len(n.input) == 3]
    assert sum(all(name.endswith("ScatterND") for name in n.input) for n in joins) == 1
    session, state = Session(model), whole
    for place in (5, 1):
        found = session.run({"cache": state, "x": row * place, "at": [place]})
        state = found["cache_out"]
        assert found["y2"].tolist() == (8 * place * row).tolist()
    expected = whole.copy()
    expected[:, [5, 1]] = np.multiply.outer([1, 2, 4], [[5, 10], [1, 2]])
    np.testing.assert_array_equal(state, expected)


def test_a_state_passes_through_branches_and_loops(tmp_path):
    p, like, number = Program(), np.float16([1]), Type("int32")
    total, count = p.state("total", like), p.input("count", np.int32(0))

    def double():
        old = p.op("read_state", like, input=total)
        p.ops("write_state", [], input=total, data=p.op("add", like, x=old, y=old))
        return [p.const(0)]

    def step(i):
        blocks = [p.block([], double), p.block([], lambda: [p.const(0)])]
        p.ops("cond", [number], pred=p.op("greater", "bool", x=i, y=0), blocks=blocks)
        return [p.op("add", number, x=i, y=1)]

    blocks = [
        p.block([number], lambda i: [p.op("less", "bool", x=i, y=count)]),
        p.block([number], step),
    ]
    p.output(*p.ops("while_loop", [number], loop_vars=[p.const(0)], blocks=blocks))
    session = Session(export(p.save(tmp_path / "m.mlmodelc"), tmp_path / "m.onnx"))
    found = [session.run({"total": [3], "count": n})["total_out"][0] for n in (0, 1, 4)]
    assert found == [3, 3, 24]


def test_a_function_is_picked(tmp_path):
    functions = []
    for name, kind in [("main", "relu"), ("other", "abs")]:
        functions.append(p := Program(function=name))
        p.output(p.op(kind, [0.0], name="y", x=p.input("x", [0.0])))
    source, output = save_functions(tmp_path / "m.mlmodelc", *functions), tmp_path / "m.onnx"
    assert node_kinds(export(source, output)) == ["Relu"]
    assert node_kinds(export(source, output, "--function=other")) == ["Abs"]
    assert node_kinds(optimize(source, output, "--mil-optimize")) == ["Relu"]
    mil_mlir.load(source, function_name="other").save(output)
    assert node_kinds(output) == ["Abs"]
    assert "no function 'x'; expected one of main, other" in refusal(source, output, "--function=x")
    assert "is for ONNX" in refusal(source, tmp_path / "m.mlpackage", "--function=other")
    with pytest.raises(ValueError, match="for ONNX"):
        mil_mlir.load(source).save(tmp_path / "m.mlpackage", onnx_precision="fp32")


def test_a_classifier_keeps_its_scaling_labels_and_metadata(tmp_path):
    shape, labels = (1, 3, 2, 2), ["cat", "élan", "dog"]
    package = convert(
        [shape],
        lambda x: mb.reduce_mean(x=x, axes=[2, 3], name="p"),
        inputs=[ct.ImageType("x", shape, scale=0.5, bias=[0, 8, 1], color_layout="BGR")],
        classifier_config=ct.ClassifierConfig(labels, predicted_feature_name="label"),
    )
    package.author, package.short_description = "Ada", "Tells pets apart"
    package.user_defined_metadata["epoch"] = "7"
    package.input_description["x"] = "A pet"
    package.save(tmp_path / "m.mlpackage")
    model = export(tmp_path / "m.mlpackage", tmp_path / "m.onnx")
    said, saved = properties(model), onnx.load(model)
    assert json.loads(said["labels"]) == labels
    assert (said["author"], said["epoch"], said["x.color_space"]) == ("Ada", "7", "BGR")
    assert (saved.doc_string, saved.graph.input[0].doc_string) == ("Tells pets apart", "A pet")
    found = Session(model).run({"x": np.full(shape, 10)})
    assert found[said["predicted_feature"]] == "élan"
    assert found[said["predicted_probabilities"]].tolist() == [5, 13, 6]


@pytest.mark.parametrize(
    ("per_class", "rows", "threshold", "kept"),
    [
        (False, (0, -1), {}, [2, 0]),
        (True, (0, -1), {}, [2, 0, 1]),
        (False, (0, -1), {"iou": np.array(0.7, np.float32)}, [2, 0, 1]),
        (False, (0, 1), {}, [2]),
        (False, (3, 5), {}, [2, 0, -1]),
    ],
)
def test_a_pipeline_is_one_graph(tmp_path, per_class, rows, threshold, kept):
    source = detector(tmp_path, per_class, rows)
    session = Session(export(source, tmp_path / "m.onnx"))
    found = session.run({"boxes": BOXES, "scores": SCORES, **threshold})
    assert set(found) == {"confidence", "coordinates"}
    for name, given in [("confidence", SCORES), ("coordinates", BOXES)]:
        np.testing.assert_array_equal(found[name], np.pad(given, [(0, 1), (0, 0)])[kept])


def test_an_unknown_op_is_refused_with_its_line(tmp_path):
    p = Program()
    p.output(p.op("frobnicate", [0.0], name="y", x=p.input("x", [0.0])))
    output = export(linear(np.ones((4, 4), "f")).save(tmp_path / "a.mlmodelc"), tmp_path / "m.onnx")
    before = output.read_bytes()
    message = refusal(p.save(tmp_path / "b.mlmodelc"), output)
    assert "model.mil:4:" in message
    assert "frobnicate 'y': has no form in ONNX" in message
    assert output.read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"a.mlmodelc", "b.mlmodelc", "m.onnx"}


def test_random_ops_have_their_distributions(tmp_path):
    p, like = Program(), np.zeros(20000, np.float32)
    for name, kind in (("a", "uniform"), ("b", "uniform"), ("n", "normal"), ("coin", "bernoulli")):
        p.output(p.op(f"random_{kind}", like, name=name, shape=[len(like)]))
    weights = p.input("weights", [1.0, 0, 3])
    p.output(p.op("random_categorical", like, name="c", x=weights, mode="probs", size=len(like)))
    found = Session(export(p.save(tmp_path / "m.mlmodelc"), tmp_path / "m.onnx")).run(p.inputs)
    values = np.array(list(found.values()))
    np.testing.assert_allclose(values.mean(1), [0.5, 0.5, 0, 0.5, 1.5], atol=0.04)
    np.testing.assert_allclose(values.var(1), [1 / 12, 1 / 12, 1, 0.25, 0.75], rtol=0.06)
    np.testing.assert_allclose(np.corrcoef(values), np.eye(5), atol=0.04)


def test_a_scatter_wraps_an_index_once_and_then_stops(tmp_path):
    p, x = Program(), np.zeros(3, np.float32)
    indices = p.input("i", [0])
    p.output(p.op("scatter", x, name="y", data=p.input("x", x), indices=indices, updates=[1.0]))
    session = Session(export(p.save(tmp_path / "m.mlmodelc"), tmp_path / "m.onnx"))
    assert session.run({"x": x, "i": [-1]})["y"].tolist() == [0, 0, 1]
    with pytest.raises(Exception, match="out of data bounds"):
        session.run({"x": x, "i": [3]})
