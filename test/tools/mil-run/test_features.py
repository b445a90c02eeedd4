"""Pictures, classifiers and detectors, in packages that coremltools writes."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image

from support import run, tool
from support.converted import BOXES, SCORES, convert, detector, save

PIXELS = np.random.default_rng(0).integers(256, size=(30, 44, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("layout", "mode", "file", "size"),
    [
        ("RGB", "RGB", "p.png", (30, 44)),
        ("RGB", "RGBA", "p.png", (12, 16)),
        ("BGR", "RGB", "p.JPG", (48, 20)),
        ("RGB", "L", "p.jpeg", (30, 44)),
        ("G", "P", "p.png", (30, 44)),
    ],
)
def test_pictures_are_decoded_and_resized_as_pillow_does(tmp_path, layout, mode, file, size):
    shape = (1, len(layout), *size)
    described = [ct.ImageType("x", shape, color_layout=ct.colorlayout(layout))]
    model = convert([shape], lambda x: mb.relu(x=x, name="y"), inputs=described)
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / file)
    given = f"--input=x={tmp_path / file}"
    planes = run(save(model, tmp_path), {}, given, engine="reference")["y"]

    picture = Image.open(tmp_path / file).convert("L" if layout == "G" else "RGB")
    expected = np.atleast_3d(picture.resize(size[::-1], Image.Resampling.BILINEAR))
    expected = expected[..., ::-1] if layout == "BGR" else expected
    # Pillow rounds between its two passes too, but makes them in the other order.
    np.testing.assert_allclose(planes, expected.transpose(2, 0, 1)[None], atol=1)


@pytest.mark.parametrize("file", ["p.png", "p.jpg"])
def test_a_picture_cut_short_is_an_error(tmp_path, file):
    path = tmp_path / file
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    message = tool("mil-run", "unread.mil", f"--input=x={path}", status=1).stderr
    assert f"cannot read '{path}'" in message


@pytest.mark.parametrize("labels", [["cat", "élan", "dog"], [7, 11, 13]])
def test_a_classifier_gives_its_label_and_dictionary(tmp_path, engine, labels):
    config = ct.ClassifierConfig(labels, predicted_feature_name="label")
    model = convert([(1, 3)], lambda x: mb.relu(x=x, name="p"), classifier_config=config)
    scores = model.get_spec().description.predictedProbabilitiesName
    path = save(model, tmp_path)
    outputs = run(path, {"x": [[0.25, 0.625, 0.125]]}, engine=engine)
    assert outputs["label"] == labels[1]
    assert outputs[scores].tolist() == [0.25, 0.625, 0.125]
    assert outputs[f"{scores}.keys"].tolist() == labels

    np.save(tmp_path / "x.npy", [[0.25, 0.625, 0.125]])
    np.savez(tmp_path / "batch.npz", **{scores: [[0.25, 0.625, 0.125]]})
    tool("mil-run", path, f"--input=x={tmp_path}/x.npy", f"--expect={tmp_path}/batch.npz")
    summary = tool("mil-run", path, f"--input=x={tmp_path / 'x.npy'}", f"--engine={engine}").stdout
    assert f"{{{labels[1]!r}: 0.625, {labels[0]!r}: 0.25, ".replace("'", '"') in summary


@pytest.mark.parametrize(
    ("per_class", "rows", "threshold", "kept"),
    [
        (False, (0, -1), {}, [2, 0]),
        (True, (0, -1), {}, [2, 0, 1]),
        (False, (0, -1), {"iou": 0.7}, [2, 0, 1]),
        (False, (0, 1), {}, [2]),
        (False, (3, 5), {}, [2, 0, -1]),
    ],
)
def test_a_detector_ends_in_suppression(tmp_path, per_class, rows, threshold, kept):
    inputs = {"boxes": BOXES, "scores": SCORES, **threshold}
    outputs = run(detector(tmp_path, per_class, rows), inputs, engine="reference")
    assert set(outputs) == {"confidence", "coordinates"}
    for name, source in [("confidence", SCORES), ("coordinates", BOXES)]:
        with_zeros = np.pad(source, [(0, 1), (0, 0)])
        np.testing.assert_array_equal(outputs[name], with_zeros[kept])


@pytest.mark.parametrize(
    ("only", "rows", "kept"),
    [("confidence", 1, 1), ("coordinates", 3, 3), ("coordinates", (0, 1), 1)],
)
def test_the_size_of_either_output_of_suppression_holds_for_both(tmp_path, only, rows, kept):
    model = detector(tmp_path, False, rows, only)
    outputs = run(model, {"boxes": BOXES, "scores": SCORES}, engine="reference")
    assert outputs["confidence"].tolist() == [[0.875, 0], [0.75, 0], [0, 0]][:kept]
    assert outputs["coordinates"].tolist() == [[20, 20, 2, 2], [2, 2, 4, 4], [0, 0, 0, 0]][:kept]
