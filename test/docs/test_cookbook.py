"""Runs docs/cookbook.md, and compares each model that it saves with the same edit in NumPy."""

import math
import re

import numpy as np
import pytest

from demo.make_network import weights
from support import ROOT, relative_error, tool
from support.containers import loader_faults
from support.guides import follow

mil_mlir = pytest.importorskip("mil_mlir")

PAGE = (ROOT / "docs" / "cookbook.md").read_text()
WEIGHTS = {name: array.astype(np.float64) for name, array in weights().items()}


def picture(shape=(1, 3, 224, 224)):
    """Noise, with a level of its own for each channel of each sample."""
    rng = np.random.default_rng(1)
    return (rng.normal(size=shape) + rng.normal(0, 2, (*shape[:2], 1, 1))).astype(np.float16)


X = picture()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def network(x=X, first=gelu, second=silu, **changed):
    """The features and the logits."""
    w = WEIGHTS | changed

    def linear(name, x):
        return x @ w[f"{name}_weight"].reshape(len(w[f"{name}_bias"]), -1).T + w[f"{name}_bias"]

    batch, _, height, width = x.shape
    patches = x.astype(np.float64).reshape(batch, 3, height // 16, 16, width // 16, 16)
    tokens = first(linear("stem", patches.transpose(0, 2, 4, 1, 3, 5).reshape(batch, -1, 768)))
    features = (tokens + linear("down", second(linear("up", tokens)))).mean(axis=1)
    return features, linear("head", features)


def logits(x=X, **changes):
    return {"var_812": network(x, **changes)[1]}


# For each model that the page saves: its inputs and its outputs.
RECIPES = {}


def recipe(function):
    RECIPES[function.__name__] = function
    return function


@recipe
def edited():
    x = picture((2, 3, 224, 224)).astype(np.float32)
    scores = network(x, first=silu)[1]
    return {"x": x}, {"logits": scores, "label": scores.argmax(axis=-1)}


@recipe
def clipped():
    return {"x": X}, logits(second=lambda x: silu(x).clip(0, 0.5))


@recipe
def approximate():
    return {"x": X}, logits(first=lambda x: x * sigmoid(1.702 * x))


@recipe
def shallow():
    return {"x": X}, logits(down_weight=np.zeros((8, 32)), down_bias=np.zeros(8))


@recipe
def normalized():
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    return {"x": X}, logits(((X.transpose(0, 2, 3, 1) - mean) / std).transpose(0, 3, 1, 2))


@recipe
def backbone():
    return {"x": X}, {"features": network()[0]}


@recipe
def tempered():
    powers = np.exp(network()[1] / 0.5)
    return {"x": X, "temperature": [0.5]}, logits() | {"probabilities": powers / powers.sum()}


@recipe
def flexible():
    x = picture((3, 3, 96, 160))
    return {"x": x}, logits(x)


@recipe
def pruned():
    halves = {}
    for name in ("up_weight", "down_weight", "head_weight"):
        halves[name] = weight = WEIGHTS[name].copy()
        weight.flat[np.abs(weight).argsort(axis=None)[: weight.size // 2]] = 0
    return {"x": X}, logits(**halves)


@recipe
def three():
    return {"x": X}, {"var_812": network()[1][:, [0, 3, 7]]}


@recipe
def adapted():
    a, b = np.random.default_rng(0).normal(0, 0.3, (2, 2, 32))
    return {"x": X}, logits(up_weight=WEIGHTS["up_weight"] + b.T @ a[:, :8])


@recipe
def fused():
    return {"x": X}, logits()


@recipe
def halved():
    return {"x": X}, logits()


@recipe
def classifier():
    pixels = (X[0].transpose(1, 2, 0) * 40 + 128).clip(0, 255).astype(np.uint8)
    x = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    powers = np.exp(network(x.transpose(2, 0, 1)[None])[1][0])
    chances = {f"digit {n}": power / powers.sum() for n, power in enumerate(powers)}
    return {"photo": pixels}, {
        "classLabel": max(chances, key=chances.get),
        "classLabel_probs": chances,
    }


@recipe
def ranked():
    features, scores = network()
    best = np.argsort(-scores)[:, :3]
    return {"x": X}, {"scores": scores[:, best[0]], "classes": best, "features": features}


@recipe
def with_lora():
    update = np.full((32, 2), 0.125) @ np.eye(2, 8)
    return {"x": X}, logits(up_weight=WEIGHTS["up_weight"] + 4 / 2 * update)


@recipe
def two_heads():
    return {"x": X}, logits(head_weight=np.eye(10, 8))


@recipe
def chained():
    return two_heads()


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    """The folder in which the page ran, and its variables."""
    folder = tmp_path_factory.mktemp("cookbook")
    (folder / "utils").symlink_to(ROOT / "utils")
    return folder, follow("cookbook.md", folder)


def test_each_saved_model_is_checked():
    assert sorted(re.findall(r'save\("(\w+)\.mlpackage"\)', PAGE)) == sorted(RECIPES)


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(kitchen, name):
    package = kitchen[0] / f"{name}.mlpackage"
    inputs, expected = RECIPES[name]()
    outputs = mil_mlir.load(package, engine="reference").predict(inputs)
    assert outputs.keys() == expected.keys()
    for key, value in expected.items():
        if isinstance(value, dict):
            assert list(outputs[key]) == list(value)
            assert relative_error([*outputs[key].values()], [*value.values()]) < 1e-3
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            assert relative_error(outputs[key], value) < 1e-3
        else:
            np.testing.assert_equal(outputs[key], value)
    tool("mil-opt", package, "--mil-verify-coreml", "-o", "/dev/null")
    assert loader_faults(package) == []


@pytest.mark.parametrize(
    ("name", "counts"), [("fused", {"silu": 1, "mul": 0}), ("halved", {"linear": 4, "concat": 1})]
)
def test_the_rules_change_the_ops(kitchen, name, counts):
    ops = mil_mlir.load(kitchen[0] / f"{name}.mlpackage").statistics().functions[0].ops
    assert {kind: ops.get(kind, 0) for kind in counts} == counts


def test_the_page_shows_what_the_rules_report(kitchen):
    variables = kitchen[1]
    assert f"# {variables['fused'].log}" in PAGE
    assert f"```\n{variables['missed'].log}```" in PAGE
