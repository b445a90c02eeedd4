"""Model.edit: values, building and replacing."""

import ast
import gc
import re
from concurrent.futures import ThreadPoolExecutor

import coremltools as ct
import numpy as np
import pytest

from support import ROOT, Packed, Program, Type
from support.graphs import kinds, model_of, noise, snapshot
from support.models import dialect_ops, save_functions

mil_mlir = pytest.importorskip("mil_mlir")

NETWORK = ROOT / "utils" / "demo" / "network.mlmodelc"
SUM = ROOT / "docs" / "examples" / "running-sum.mil"
OP_FILES = sorted(
    path.with_name(path.name.replace("-errors", ""))
    for path in (ROOT / "test/dialect/ops").glob("*-errors.mil")
)


@pytest.fixture
def graph():
    return mil_mlir.load(NETWORK, engine="reference").edit()


def test_values_and_ops_describe_themselves(graph):
    up = graph["up"]
    assert (up.name, up.type, up.dtype) == ("up", "tensor<fp16, [1, 196, 32]>", np.float16)
    assert (up.shape, up.is_constant, up.producer.kind) == ((1, 196, 32), False, "linear")
    assert [op.name for op in up.users] == ["gate", "swish"]
    assert up.producer.inputs["x"] == graph["tokens"] and up.producer.output == up
    assert graph["x"].producer is None and graph["patches"].producer.inputs["mode"].data == "EXACT"
    assert (list(graph.inputs), list(graph.outputs)) == (["x"], ["var_812"])
    assert "up" in graph and "nothing" not in graph
    assert repr(up.producer) == "<Op linear 'up'>"


def test_the_model_and_earlier_results_stay_as_they_were():
    model = mil_mlir.load(NETWORK)
    text, graph = model.to_mil(), model.edit()
    first = graph.finish()
    graph.replace("patches", graph["stem"])
    assert model.to_mil() == first.to_mil() == text != graph.finish().to_mil()


@pytest.mark.parametrize("path", OP_FILES, ids=lambda path: path.stem)
def test_each_op_can_be_built_from_its_data_with_its_declared_type(path):
    def as_given(value):
        if isinstance(value, tuple):
            return tuple(map(as_given, value))
        is_plain = value.producer and value.producer.kind == "const"
        if not is_plain or value.dtype is None or re.search(r"int[1-46]\b", value.type):
            return value
        try:
            return value.data
        except mil_mlir.Error:
            return value

    model, count = mil_mlir.load(path), 0
    for function in re.findall(r"func (\w+)<", path.read_text()):
        graph = model.edit(function)
        for op in graph.ops():
            if op.kind in ("cond", "while_loop") or op.kind not in dir(graph.build):
                continue
            made = getattr(graph.build, op.kind)(**{k: as_given(v) for k, v in op.inputs.items()})
            made = made if isinstance(made, tuple) else (made,)
            for new, old in zip(made, op.outputs, strict=True):
                # A declared type may know more than its operands tell.
                assert len(new.shape) == len(old.shape) or op.kind == "squeeze", function
                assert all(
                    a in (b, None) or b is None for a, b in zip(new.shape, old.shape, strict=False)
                )
                assert new.dtype == old.dtype, function
                count += 1
    assert count


def test_the_builder_and_its_stubs_have_every_op(graph):
    stubs = ast.parse((ROOT / "lib/python/mil_mlir/_ops.pyi").read_text())
    methods = {m.name: m for m in stubs.body[-1].body if not m.name.startswith("_")}
    assert set(methods) == dialect_ops() - {"const", "fused_attention"} < set(dir(graph.build))
    for kind, method in methods.items():
        parameters = getattr(graph.build, kind).__signature__.parameters
        assert [argument.arg for argument in method.args.kwonlyargs] == list(parameters)


@pytest.mark.parametrize(
    ("kind", "arguments", "parameter", "expected"),
    [
        ("add", {"y": 1}, "y", np.float16(1)),
        ("mul", {"y": np.ones(8, np.float32)}, "y", np.ones(8, np.float16)),
        ("clip", {"alpha": 0, "beta": 6.0}, "alpha", np.float16(0)),
        ("layer_norm", {"axes": -1}, "axes", np.int32([-1])),
        ("layer_norm", {"epsilon": 1e-12}, "epsilon", np.float16(2**-24)),
        ("cast", {"dtype": np.float32}, "dtype", np.array("fp32")),
        (
            "quantize",
            {"scale": 1, "zero_point": 3, "output_dtype": "uint8"},
            "zero_point",
            np.uint8(3),
        ),
        ("gather", {"indices": [0]}, "indices", np.int32([0])),
        ("softmax", {}, "axis", np.int32(-1)),
    ],
)
def test_data_gets_the_type_that_the_op_wants(graph, kind, arguments, parameter, expected):
    name = "input" if kind == "quantize" else "x"
    made = getattr(graph.build, kind)(**{name: graph["features"]}, **arguments)
    np.testing.assert_array_equal(made.producer.inputs[parameter].data, expected, strict=True)


MISTAKES = [
    (lambda g: g.build.rleu(x=g["up"]), "no op 'rleu'; the nearest is 'relu'"),
    (lambda g: g.ops("gleu"), "no op 'gleu'"),
    (lambda g: g["nothing"], "no value 'nothing'"),
    (lambda g: g.build.relu(input=g["up"]), "relu: has no parameter 'input'; expected one of x"),
    (lambda g: g.build.add(x=g["up"]), "add: y is missing"),
    (
        lambda g: g.build.add(x=g["up"], y=g["down"], name="z"),
        "add 'z': shapes .* do not broadcast",
    ),
    (lambda g: g.build.add(x=g["up"], y=1e9), "add: y holds 1000000000.* does not fit fp16"),
    (lambda g: g.build.softmax(x=g["up"], axis=3), "softmax: axis 3 .* expected -3 to 2"),
    (lambda g: g.build.softmax(x=g["up"], axis=0.5), "softmax: axis .* expected elements of int32"),
    (lambda g: g.build.linear(x=g["tokens"], weight=g["features"]), "expected a constant"),
    (lambda g: g.build.relu(x=g["up"], name="1st"), "found the name '1st'"),
    (lambda g: g.build.relu(x=mil_mlir.load(NETWORK).edit()["up"]), "of another graph"),
    (lambda g: g.replace("swish", g["tokens"]), "linear 'down': weight is .* expected shape"),
    (lambda g: g.replace("gate", g["swish"]), "computed from each of its users"),
    (lambda g: g.update(g["gate"].producer, x=g["swish"]), "'swish' .* is computed from it"),
    (lambda g: g.update(g["tokens"].producer, perm=[0, 1, 2]), "linear 'up'"),
    (lambda g: g.update(g["up"].producer, weight=None), "linear 'up': weight is missing"),
    (lambda g: g.erase(g["gate"].producer), "mul 'swish' uses it"),
    (lambda g: setattr(g["up_weight"], "data", np.ones((3, 8))), "linear 'up': bias"),
    (lambda g: setattr(g["up"], "data", 1), "expected a constant"),
    (lambda g: g["up"].data, "is not a constant"),
    (lambda g: g.rename("var_812", "up"), "the name 'up' is that of linear 'up'"),
    (lambda g: g.rename("x", "state"), "found the name 'state'"),
    (lambda g: g.add_output("var_812"), "already has"),
    (lambda g: g.remove_input("x"), "conv 'stem' uses"),
    (lambda g: g.add_input("z", (0,)), "extents from 1"),
    (lambda g: g.set_input("x", (1, 4, 224, 224), "float32"), "conv 'stem'"),
    (lambda g: g.set_input("x", (2, 3, 224, 224), "bool"), "expected fp16, fp32"),
    (lambda g: g.set_input("x", (3, 224, 224)), "expected rank 4"),
    (lambda g: g.set_input("x", ((4, 2), 3, 224, 224)), "the lower bound first"),
    (lambda g: g.set_input("up", (2, 196, 32)), "no tensor input 'up'"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_and_changes_nothing(graph, mistake, message):
    before = snapshot(graph)
    with pytest.raises(mil_mlir.Error, match=message):
        mistake(graph)
    assert snapshot(graph) == before


def test_handles_outlive_their_ops_and_their_graph():
    graph = mil_mlir.load(NETWORK).edit()
    gate, up = graph["gate"], graph["up"]
    op, seen = gate.producer, []
    for each in graph.ops("linear", "sigmoid"):
        seen.append(each.name)
        if each.name == "up":
            graph.replace("swish", graph.build.relu(x=up))
    assert (
        seen == ["up", "down", "var_812"] and op.erased and graph["swish"].producer.kind == "relu"
    )
    for use in (lambda: op.inputs, lambda: graph.erase(op), lambda: graph.build.exp(x=gate)):
        with pytest.raises(mil_mlir.Error, match=r"'gate'.* was erased"):
            use()
    graph = None
    gc.collect()
    assert up.shape == (1, 196, 32) and repr(op) == "<Op, erased>"


def test_a_later_value_moves_up_to_its_new_users():
    def body(b, x):
        late = b.cos(x=b.sin(x=x), name="late")
        return b.sub(x=b.tanh(x=b.exp(x=x, name="early")), y=late)

    graph, x = model_of(body, x=(4,)).edit(), noise(4)
    graph.replace("early", graph["late"])
    expected = np.tanh(np.cos(np.sin(x))) - np.cos(np.sin(x))
    np.testing.assert_allclose(graph.finish().predict({"x": x})["y"], expected, atol=1e-6)


def test_an_op_after_an_output_becomes_the_output(graph, tmp_path):
    scores = graph.build.softmax(x=graph["var_812"])
    graph.replace("var_812", graph.build.cast(x=scores, dtype="fp32"))
    graph.finish().save(tmp_path / "m.mlpackage")
    (output,) = ct.utils.load_spec(str(tmp_path / "m.mlpackage")).description.output
    assert (output.name, output.type.multiArrayType.dataType) == ("var_812", 65568)
    assert scores.producer.inputs["x"].name == "var_812_0"


def test_a_changed_number_reaches_the_shapes_computed_from_it():
    def body(b, x):
        rows = b.add(x=b.const(val=[1], name="rows"), y=1)
        return b.relu(x=b.reshape(x=x, shape=b.concat(values=[rows, [-1]], axis=0)))

    graph = model_of(body, x=(12,)).edit()
    graph["rows"].data = [3]
    assert graph["y"].shape == (4, 3)


def test_a_compressed_weight_reads_as_dense_and_can_be_replaced(tmp_path):
    indices, lut = np.arange(32).reshape(4, 8) % 16, noise(16)
    p = Program()
    packed = {"indices": Packed("uint4", indices), "lut": lut.reshape(1, 1, 16, 1)}
    weight = p.op("constexpr_lut_to_dense", Type("fp32", (4, 8)), name="w", **packed)
    p.output(
        p.op("linear", Type("fp32", (1, 4)), name="y", x=p.input("x", noise(1, 8)), weight=weight)
    )
    graph = mil_mlir.load(p.save(tmp_path / "m.mlmodelc"), engine="reference").edit()
    w = graph["w"]
    np.testing.assert_array_equal(w.data, lut[indices])
    w.producer.inputs["indices"].data = 15 - indices
    np.testing.assert_array_equal(w.data, lut[15 - indices])
    w.data = noise(4, 8)
    assert w == graph["w"] and w.producer.kind == "const"
    y = graph.finish().predict(p.inputs)["y"]
    np.testing.assert_allclose(y, noise(1, 8) @ noise(4, 8).T, atol=1e-6)


def test_blocks_are_built_edited_and_retyped():
    def body(b, x):
        _, total = b.while_loop(
            loop_vars=(0, x),
            _cond=lambda i, _: b.less(x=i, y=3),
            _body=lambda i, total: (b.add(x=i, y=1), b.add(x=total, y=x)),
        )
        positive = b.greater(x=b.reduce_sum(x=x), y=0)
        return b.cond(pred=positive, _true_fn=lambda: b.exp(x=total, name="e"), _false_fn=lambda: x)

    graph = model_of(body, x=(1, 2)).edit()
    with pytest.raises(mil_mlir.Error, match="is inside cond"):
        graph.add_output("e")
    with pytest.raises(mil_mlir.Error, match="cannot see 'e'"):
        graph.replace("y", graph["e"])
    graph.replace("e", graph.build.square(x=graph["e"].producer.inputs["x"]))
    graph.set_input("x", (3, 2))
    x, model = np.abs(noise(3, 2)), graph.finish()
    np.testing.assert_allclose(model.predict({"x": x})["y"], (4 * x) ** 2, rtol=1e-6)
    np.testing.assert_array_equal(model.predict({"x": -x})["y"], -x)


def test_a_block_that_fails_leaves_nothing(graph):
    before, kept = snapshot(graph), []

    def branch(then):
        kept.append(graph.build.exp(x=graph["up"]))
        return then()

    for then, error in [
        (lambda: 1 / 0, ZeroDivisionError),
        (graph.finish, mil_mlir.Error),
        (graph.remove_unused, mil_mlir.Error),
        (lambda: graph["down"], mil_mlir.Error),
    ]:
        with pytest.raises(error):
            graph.build.cond(
                pred=True, _true_fn=lambda t=then: branch(t), _false_fn=lambda: graph["up"]
            )
    assert snapshot(graph) == before and all(value.erased for value in kept)


def test_a_read_of_a_state_does_not_pass_a_write():
    graph = mil_mlir.load(SUM, engine="reference").edit()
    after = graph.build.read_state(input=graph["total"])
    with pytest.raises(mil_mlir.Error, match="before write_state"):
        graph.replace("x", after)
    graph.add_output(after, "after")
    assert graph.finish().predict({"x": [1, 2]})["after"].tolist() == [1, 2]


def test_one_function_is_edited(tmp_path):
    programs = [Program(function=name) for name in ("main", "other")]
    for p in programs:
        x = p.input("x", noise(2))
        p.output(p.op("exp", x, name="y", x=x))
    graph = mil_mlir.load(save_functions(tmp_path / "m.mlmodelc", *programs)).edit("other")
    graph.replace("y", graph.build.sin(x=graph["x"]))
    assert [list(f.ops) for f in graph.finish().statistics().functions] == [["exp"], ["sin"]]


def test_a_stage_of_a_pipeline_is_edited():
    model = mil_mlir.load(ROOT / "test/compatibility/Inputs/0.1/pipeline.mlpackage")
    with pytest.raises(mil_mlir.Error, match="the stage to edit, one of 0, 1"):
        model.edit()
    graph, inputs = model.edit(stage=1), model.random_inputs()
    ((name, value),) = graph.outputs.items()
    graph.replace(value, graph.build.mul(x=value, y=2))
    graph.rename(name, "doubled")
    np.testing.assert_allclose(
        graph.finish().predict(inputs)["doubled"], 2 * model.predict(inputs)[name]
    )


def test_labels_become_a_list(tmp_path):
    graph = model_of(lambda b, x: b.softmax(x=x), x=(3,)).edit()
    label, scores = graph.build.classify(probabilities=graph["y"], classes=["a", "b", "c"])
    graph.add_output(label, "label")
    graph.add_output(scores, "scores")
    graph.remove_output("y")
    graph.finish().save(tmp_path / "m.mlpackage")
    assert mil_mlir.load(tmp_path / "m.mlpackage").predict({"x": [0, 5, 1]})["label"] == "b"


def test_threads_take_turns(graph):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda i: graph.add_output(graph.build.exp(x=graph["up"]), f"o{i}"), range(40))
        )
    assert kinds(graph.finish())["exp"] == 40
