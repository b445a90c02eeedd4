"""Models as functions of one, and chains of them, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support import ROOT
from support.containers import WEIGHTS_ITEM, blobs
from support.edits import layer, normal, opened, shipped

mil_mlir = pytest.importorskip("mil_mlir")

W, V, X = normal(4, 4), normal(4, 4), normal(1, 4)


def through(x, *weights):
    for weight in weights:
        x = np.maximum(x @ weight.T, 0)
    return x


def close(got, expected):
    assert_allclose(got, expected, atol=1e-5)


@pytest.fixture
def make(tmp_path_factory):
    def make(*arguments, most=None, **options):
        program = layer(*arguments, **options | ({"rows": None} if most else {}))
        if most:
            program.set_ranges(**{arguments[1] if arguments[1:] else "x": [(1, most), (4, 4)]})
        return opened(program, tmp_path_factory.mktemp("model"))

    return make


def test_functions_share_equal_weights_and_keep_their_features(make, tmp_path):
    merged = make(W, opset="ios15").rename_functions({"main": "one"})
    merged = merged.add_function("many", make(W, most=6, opset="ios16"))
    merged = merged.add_function("tuned", make(V).make_image("x").make_classifier(range(4)))
    merged, spec = shipped(merged, tmp_path)
    stored = blobs(tmp_path / "edited.mlpackage" / WEIGHTS_ITEM / "weight.bin")
    assert sorted(stored) == sorted([W.tobytes(), V.tobytes()])
    assert spec.description.defaultFunctionName == "one"
    assert sorted(merged.functions) == ["many", "one", "tuned"]
    close(merged.predict({"x": X})["y"], through(X, W))
    many, rows = merged.with_function("many"), normal(6, 4)
    assert many.inputs["x"].ranges == ((1, 6), (4, 4))
    close(many.predict({"x": rows})["y"], through(rows, W))

    two, spec = shipped(merged.extract_functions("tuned", "many"), tmp_path)
    assert spec.description.defaultFunctionName == "tuned"
    assert two.rename_functions(default="many").inputs["x"].kind == "array"

    tuned, spec = shipped(merged.with_function("tuned").extract_functions("tuned"), tmp_path)
    assert not spec.description.functions and spec.description.predictedFeatureName == "classLabel"
    assert blobs(tmp_path / "edited.mlpackage" / WEIGHTS_ITEM / "weight.bin") == [V.tobytes()]
    pixels = np.array([[9, 200, 31, 4]], np.uint8)
    assert tuned.predict({"x": pixels})["classLabel"] == through(pixels, V).argmax()


def test_an_edit_reaches_every_function_or_one(make, tmp_path):
    both = make(W).add_function("other", make(W))
    edited = both.rename({"y": "z"}).replace_weights({"fc.weight": V}, function="other")
    edited, _ = shipped(edited, tmp_path)
    close(edited.predict({"x": X})["z"], through(X, W))
    close(edited.with_function("other").predict({"x": X})["z"], through(X, V))


def test_a_lone_output_feeds_a_lone_input(make, tmp_path):
    half = V.astype(np.float16)
    chained, _ = shipped(make(W, opset="ios15").chain(make(half), make(W)), tmp_path)
    assert_allclose(chained.predict({"x": X})["y"], through(X, W, half, W), atol=2e-2)
    assert len(blobs(tmp_path / "edited.mlpackage" / WEIGHTS_ITEM / "weight.bin")) == 2


def test_outputs_connect_and_may_be_kept(make, tmp_path):
    first = make(W).add_outputs("hidden").make_image("x")
    second = make(V, "a", "b").make_image("b")
    chained = first.chain(second, make(W, "y", "c"), connect={"a": "hidden"}, keep=["y"])
    chained, _ = shipped(chained, tmp_path)
    assert {name: f.kind for name, f in (chained.inputs | chained.outputs).items()} == {
        "x": "image", "y": "array", "b": "image", "c": "array"
    }  # fmt: skip
    outputs = chained.predict({"x": X})
    close(outputs["b"][0, 0], through(X @ W.T, V))
    close(outputs["c"], through(X, W, W))


def test_flexible_shapes_meet(make, tmp_path, capfd):
    fixed, _ = shipped(make(W, rows=3).chain(make(V, most=4)), tmp_path)
    assert fixed.outputs["y"].shape == (3, 4)
    rows = normal(3, 4)
    close(fixed.predict({"x": rows})["y"], through(rows, W, V))
    free, _ = shipped(make(W, most=3).chain(make(V, most=4)), tmp_path)
    close(free.predict({"x": rows})["y"], through(rows, W, V))
    assert "may take shapes" not in capfd.readouterr().err
    make(W, most=5).chain(make(V, most=4))
    assert "may take shapes" in capfd.readouterr().err


def test_a_state_comes_along(make, tmp_path):
    counter = ROOT / "docs" / "examples" / "running-sum.mil"
    doubled = mil_mlir.load(counter).rename({"total": "first"}).chain(counter)
    chained, _ = shipped(doubled, tmp_path)
    state = chained.make_state()
    sums = [chained.predict({"x": [1, 10]}, state)["y"].tolist() for _ in range(3)]
    assert sums == np.cumsum(np.cumsum([[1, 10]] * 3, 0), 0).tolist()


def test_parts_run_as_one_and_chain_back(make, tmp_path):
    whole = make(W).make_image("x").chain(make(V), make(W.T.copy()))
    parts = whole.split(3)
    assert len(parts) == 3 and parts[0].inputs["x"].kind == "image"
    paths = [tmp_path / f"{index}.mlpackage" for index in range(3)]
    for part, path in zip(parts, paths, strict=True):
        part.save(path)
    together = mil_mlir.load(paths)
    for model in (together, mil_mlir.load(parts), shipped(parts[0].chain(*paths[1:]), tmp_path)[0]):
        close(model.predict({"x": X})["y"], through(X, W, V, W.T))
    assert whole.compare(together).passed
    with pytest.raises(mil_mlir.Error, match="3 parts, which only run"):
        together.optimize()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m(W).add_function("main", m(V)), "two functions would be called 'main'"),
        (lambda m: m(W).add_function("a b", m(V)), "cannot call a function 'a b'"),
        (lambda m: m(W).add_function("f", "absent.mlpackage"), "cannot read the other model"),
        (lambda m: m(W).add_function("f", m(V), source="g"), "no function 'g'"),
        (lambda m: m(W).rename_functions(default="f"), "no function will be called 'f'"),
        (lambda m: m(W).extract_functions("f"), "no function 'f'; expected one of main"),
        (lambda m: m(W).chain(m(V, rows=2)), r"'x' is tensor<fp32, \[2, 4\]>, but output 'y'"),
        (lambda m: m(W, most=3).chain(m(V)), "run --mil-fix-shapes first"),
        (lambda m: m(W, rows=5).chain(m(V, most=4)), "not among the input's shapes"),
        (lambda m: m(W).add_outputs("hidden").chain(m(V)), "give connect=INPUT=OUTPUT"),
        (lambda m: m(W).chain(m(V), connect={"q": "y"}), "has an input 'q'"),
        (lambda m: m(W).chain(m(V, "y", "x")), "has the name of an earlier feature"),
    ],
)
def test_a_mistake_is_named(make, edit, message):
    with pytest.raises(mil_mlir.Error, match=message):
        edit(make)
