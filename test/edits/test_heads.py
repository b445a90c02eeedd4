"""Softmax, arg-max, top-k, suppression and classifiers, against NumPy."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.edits import RNG, normal, opened, shipped
from support.program import Program

mil_mlir = pytest.importorskip("mil_mlir")

OPSETS = ["ios15", "ios18"]
LABELS = ["tench, Tinca tinca", "potter's wheel", '"quoted"', "café"]


def passing(folder, opset="ios18", **outputs):
    """A model whose outputs are its inputs, and those inputs."""
    p = Program(opset)
    for name, value in outputs.items():
        p.output(p.op("identity", value, name, x=p.input(f"{name}_in", value)))
    return opened(p, folder / "m"), p.inputs


@pytest.mark.parametrize("opset", OPSETS)
def test_softmax_argmax_and_topk(tmp_path, opset):
    y = normal(2, 5, 3)
    model, inputs = passing(tmp_path, opset, y=y)
    model = model.append_argmax(keep=True).append_topk("y", k=2, axis=1, keep=True)
    edited, _ = shipped(model.append_softmax("y", axis=0, name="y"), tmp_path)
    outputs = edited.predict(inputs)
    assert outputs.keys() == {"y", "y_argmax", "y_values", "y_indices"}
    assert_allclose(outputs["y"], np.exp(y) / np.exp(y).sum(0), rtol=1e-5)
    assert_array_equal(outputs["y_argmax"], y.argmax(-1))
    assert_array_equal(outputs["y_indices"], np.argsort(-y, 1)[:, :2])
    assert_array_equal(outputs["y_values"], -np.sort(-y, 1)[:, :2])


def suppressed(corners, scores, per_class, most):
    """The boxes that greedy suppression keeps at the default thresholds, padded with -1."""

    def overlap(a, b):
        both = np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None).prod()
        return both / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - both)

    best, kept = scores.argmax(1), []
    for i in np.argsort(-scores.max(1)):
        rivals = [j for j in kept if not per_class or best[i] == best[j]]
        if scores[i].max() >= 0.25 and all(overlap(corners[i], corners[j]) <= 0.45 for j in rivals):
            kept.append(i)
    return np.array((kept + [-1] * most)[:most])


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("form", ["apart", "boxes last", "corners", "joined"])
def test_suppression(tmp_path, opset, form):
    centres, sizes = RNG.uniform(300, 500, (40, 2)), RNG.uniform(200, 400, (40, 2))
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)
    boxes = corners if form == "corners" else np.hstack([centres, sizes]).astype(np.float32)
    scores = (RNG.random((40, 3)) ** 5).astype(np.float32)
    outputs = {
        "apart": {"b": boxes[None], "s": scores[None]},
        "boxes last": {"b": boxes.T[None], "s": scores.T[None]},
        "corners": {"b": boxes, "s": scores},
        "joined": {"b": np.hstack([boxes, scores]).T[None]},
    }[form]
    model, inputs = passing(tmp_path, opset, **outputs)
    per_class = form == "apart"
    model = model.append_nms(*outputs, corners=form == "corners", per_class=per_class, max_boxes=30)
    got = shipped(model, tmp_path)[0].predict(inputs)
    kept = suppressed(corners, scores, per_class, 30)
    assert 1 < (kept >= 0).sum() < (scores.max(1) >= 0.25).sum()
    assert got.keys() == {"kept_boxes", "kept_scores", "kept_indices"}
    assert_array_equal(got["kept_indices"], kept[None])
    assert_allclose(got["kept_boxes"][0], boxes[kept] * (kept >= 0)[:, None], rtol=1e-5)
    assert_array_equal(got["kept_scores"][0], scores[kept] * (kept >= 0)[:, None])


@pytest.mark.parametrize("form", ["list", "integers", "windows text", "config"])
def test_a_classifier(tmp_path, form):
    y = np.array([[0.125, 0.5, 0.25, 0.125]], np.float16)
    model, inputs = passing(tmp_path, y=y)
    given = labels = np.array([7, 3, 1 << 40, 0]) if form == "integers" else LABELS
    if form == "windows text":
        given = tmp_path / "my labels, (1.txt"
        given.write_text("\n".join(LABELS) + "\n\n", "utf-8-sig", newline="\r\n")
    if form == "config":
        given = tmp_path / "config.json"
        given.write_text(json.dumps({"id2label": dict(reversed(list(enumerate(LABELS))))}))
    edited, spec = shipped(model.make_classifier(given), tmp_path)
    assert spec.description.predictedFeatureName == "classLabel"
    assert spec.description.predictedProbabilitiesName == "classLabel_probs"
    expected = {"classLabel": labels[1], "classLabel_probs": dict(zip(labels, y[0], strict=True))}
    assert edited.predict(inputs) == expected

    edited, spec = shipped(edited.rename({"classLabel": "best"}), tmp_path)
    assert spec.description.predictedFeatureName == "best"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.append_softmax(), "several outputs; name one of y, z"),
        (lambda m: m.append_softmax("y", axis=2), "axis is 2.*expected -2 to 1"),
        (lambda m: m.append_argmax("y", name="z"), "already has an input or an output 'z'"),
        (lambda m: m.append_topk("y"), "k is 5.*expected 1 to 4"),
        (lambda m: m.append_topk("y", k=1, names=["a"]), "found 1 names; expected 2"),
        (lambda m: m.append_nms("y"), "expected four numbers and then scores"),
        (lambda m: m.append_nms("y", "z"), "expected scores for each box"),
        (lambda m: m.append_nms("z", "y"), "expected four numbers for each box"),
        (lambda m: m.append_nms("y", iou_threshold=45), "expected 0 to 1"),
        (lambda m: m.make_classifier(LABELS[:3], "y"), "one number for each of the 3 labels"),
        (lambda m: m.make_classifier(range(6), "z"), "one number for each of the 6 labels"),
        (lambda m: m.make_classifier(["a", 1], "y"), "all strings or all integers"),
        (lambda m: m.make_classifier([], "y"), "found no labels"),
        (lambda m: m.make_classifier(LABELS, "y").append_argmax("classLabel"), "expected an array"),
    ],
)
def test_a_mistake_is_named(tmp_path, edit, message):
    model, _ = passing(tmp_path, y=normal(1, 4), z=normal(2, 3))
    with pytest.raises(mil_mlir.Error, match=message):
        edit(model)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_labels_in_another_encoding_are_refused(tmp_path, encoding):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS), encoding)
    with pytest.raises(mil_mlir.Error, match=r"labels\.txt.*not UTF-8"):
        passing(tmp_path, y=normal(1, 4))[0].make_classifier(tmp_path / "labels.txt")
