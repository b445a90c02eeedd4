"""--mil-compress: sizes, errors, recipes and the page."""

import json
import re

import numpy as np
import pytest

from support import optimize, relative_error, run, tool
from support.calibration import Network
from support.models import op_counts, weight_file_size

HELD_BACK = 4  # The middle one of eight.


@pytest.fixture
def compress(tmp_path):
    def compress(options, network=None, status=0):
        """The model and its recipe, or else the error."""
        model, samples = (network or Network()).save(tmp_path)
        out, saved = tmp_path / "out.mlmodelc", tmp_path / "saved.json"
        flag = f"--mil-compress={options} save-recipe={saved}".replace("SAMPLES", str(samples))
        done = tool("mil-opt", model, flag, "--mil-verify-coreml", "-o", out, status=status)
        return done.stderr if status else (out, json.loads(saved.read_text()))

    return compress


def error_of(model, seed):
    x = Network.sample(seed)
    return relative_error(run(model, x, engine="reference")["y"], Network().expected(x["x"]))


def bits_of(recipe):
    return {entry["name"]: entry.get("bits") for entry in recipe["weights"]}


def test_bytes_go_where_they_matter(tmp_path, compress):
    model, samples = Network().save(tmp_path)
    even = optimize(model, tmp_path / "even.mlmodelc", f"--mil-palettize=bits=4 inputs={samples}")
    limit = weight_file_size(even) + 256
    out, recipe = compress(f"max-bytes={limit} inputs=SAMPLES")
    assert weight_file_size(out) <= recipe["bytes"] <= limit
    assert bits_of(recipe)["quiet"] < 4 < max(bits_of(recipe).values())
    assert error_of(out, 99) < 0.85 * error_of(even, 99)
    assert recipe["held_back"] == 1 and recipe["metric"] == "relative"
    assert recipe["outputs"][0]["relative_error"] == pytest.approx(
        error_of(out, HELD_BACK), rel=1e-3
    )


def test_an_error_is_met_without_waste(compress):
    sizes = []
    for limit in (0.1, 0.01):
        out, _ = compress(f"max-error={limit} inputs=SAMPLES")
        assert 0.4 * limit < error_of(out, HELD_BACK) <= limit
        assert error_of(out, 99) < 1.2 * limit
        sizes.append(weight_file_size(out))
    assert sizes[0] < sizes[1]


def test_an_error_beyond_reach_leaves_the_model_dense(compress):
    out, recipe = compress("max-error=1e-9 inputs=SAMPLES")
    assert set(bits_of(recipe).values()) == {None} and error_of(out, 99) < 1e-6


def test_logits_are_judged_by_their_divergence(compress):
    network = Network(output="logits")
    out, recipe = compress("max-error=1e-3 metric=kl inputs=SAMPLES", network)
    x = network.sample(HELD_BACK)
    logits = network.expected(x["x"]), np.float64(run(out, x, engine="reference")["logits"])
    p, q = (np.exp(z) / np.exp(z).sum(-1, keepdims=True) for z in logits)
    divergence = (p * np.log(p / q)).sum(-1).mean()
    assert divergence <= 1e-3
    assert recipe["outputs"][0]["kl"] == pytest.approx(divergence, rel=1e-2)
    assert compress("max-bytes=16kB inputs=SAMPLES", network)[1]["metric"] == "kl"


def test_forms_and_the_opset_restrict_the_choice(compress):
    out, recipe = compress("max-bytes=30kB forms=block-int inputs=SAMPLES")
    assert op_counts(out)["constexpr_blockwise_shift_scale"] == 3
    assert all(entry["block_size"] for entry in recipe["weights"])
    out, _ = compress("max-bytes=16kB forms=ane inputs=SAMPLES")
    assert not re.search("block|lut-scale", tool("mil-opt", out, "--mil-lint-ane").stdout)
    _, recipe = compress("max-bytes=16kB inputs=SAMPLES", Network("ios16"))
    assert all(set(e) == {"name", "form", "bits", "bytes", "cost"} for e in recipe["weights"])


def test_a_recipe_gives_the_same_model_and_can_be_edited(tmp_path, compress):
    out, recipe = compress("max-bytes=16kB inputs=SAMPLES")
    first, path = (out / "weights" / "weight.bin").read_bytes(), tmp_path / "recipe.json"
    path.write_text(json.dumps(recipe))
    out, _ = compress(f"recipe={path} inputs=SAMPLES")
    assert (out / "weights" / "weight.bin").read_bytes() == first

    recipe["weights"][0] = {"name": "loud", "form": "dense"}
    recipe["weights"][2] = {"name": "head", "form": "integer", "bits": 8}
    path.write_text(json.dumps(recipe, indent=1), "utf-8-sig", newline="\r\n")
    out, again = compress(f"recipe={path}")
    assert bits_of(again) == bits_of(recipe) and again["outputs"] == []
    assert error_of(out, 99) < 0.02


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "laud", "form": "dense"}, "names 'laud', which is no dense weight"),
        ({"name": "loud", "form": "lut"}, "form is 'lut'"),
        ({"name": "loud", "form": "palette"}, "it has no bits"),
        ({"name": "loud", "form": "integer", "bits": 6}, "bits is 6; expected 4 or 8"),
        ({"name": "loud", "form": "palette", "bits": 4, "block_size": 8}, "has no 'block_size'"),
        ({"name": "loud", "form": "palette", "bits": 4, "group_size": -1}, "not a whole number"),
        ({"name": "loud", "form": "palette", "bits": 4, "group_size": 5}, "5 does not divide"),
        ([], "entry 0 of"),
    ],
)
def test_bad_recipes(tmp_path, compress, entry, message):
    (path := tmp_path / "recipe.json").write_text(json.dumps({"weights": [entry]}))
    error = compress(f"recipe={path}", status=1)
    assert message in error and "recipe.json" in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("inputs=SAMPLES", "give one of max-bytes, max-error and recipe"),
        ("max-bytes=1MB", "there are no samples"),
        ("max-bytes=1MB inputs=SAMPLES/00.npz", "too few samples"),
        ("max-bytes=lots inputs=SAMPLES", "expected a size"),
        ("max-bytes=1kB inputs=SAMPLES", "takes at least 4608 bytes"),
        ("max-error=0 inputs=SAMPLES", "expected a positive number"),
        ("max-error=1 forms=lut inputs=SAMPLES", "forms has 'lut'"),
        ("max-error=1 metric=kl inputs=SAMPLES", "needs an output of probabilities"),
        ("max-error=1 html=SAMPLES/absent/p.html inputs=SAMPLES", "cannot write"),
    ],
)
def test_bad_options(compress, options, message):
    assert message in compress(options, status=1)


def test_the_page_shows_each_weight_and_the_curve(tmp_path, compress):
    _, recipe = compress(f"max-bytes=16kB html={tmp_path / 'p.html'} inputs=SAMPLES")
    data = re.search(r'application/json">(.*?)</script>', (tmp_path / "p.html").read_text(), re.S)
    page = json.loads(data[1])
    for row, (name, bits) in zip(page["rows"], bits_of(recipe).items(), strict=True):
        assert row["name"] == name and str(bits) in row["setting"] and row["cost"] > 0
        assert bits < row["bits"] == pytest.approx(8 * row["bytes"] / (128 * 64), abs=0.01)
    sizes, errors = np.transpose(page["curve"])
    assert len(sizes) > 5 and all(np.diff(sizes) > 0) and all(np.diff(errors) < 0)
    assert page["point"] == [recipe["bytes"], recipe["outputs"][0]["relative_error"]]
