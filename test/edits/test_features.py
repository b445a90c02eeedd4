"""Edits of inputs, outputs and metadata, against the same edits in NumPy."""

import json

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from support import optimize, tool
from support.containers import flexible, read_spec
from support.edits import RNG, layer, normal, opened, shipped
from support.program import Program, Type

mil_mlir = pytest.importorskip("mil_mlir")

Array = ct.proto.FeatureTypes_pb2.ArrayFeatureType
Picture = ct.proto.FeatureTypes_pb2.ImageFeatureType
W, V, X = normal(3, 4), normal(2, 3), normal(1, 4)
Y = np.maximum(X @ W.T, 0)


@pytest.fixture
def model(tmp_path):
    return opened(layer(W), tmp_path / "m.mlmodelc")


@pytest.fixture
def pipeline(tmp_path):
    stages = [
        opened(program, tmp_path / f"{index}.mlmodelc").to_coremltools()
        for index, program in enumerate([layer(W), layer(V, "y", "z")])
    ]
    return mil_mlir.load(ct.utils.make_pipeline(*stages), engine="reference")


def negation(shape, dtype="fp32", opset="ios18"):
    p = Program(opset)
    like = Type(dtype, shape)
    minus = np.array(-1, dtype.replace("fp", "float"))
    p.output(p.op("mul", like, "y", x=p.input("x", like), y=minus))
    return p


def names(features):
    return [feature.name for feature in features]


def test_a_renamed_feature_keeps_its_description(tmp_path):
    @mb.program([mb.TensorSpec((1, 3, 4, 6))], opset_version=ct.target.iOS16)
    def program(x):
        return mb.add(x=x, y=1.0, name="y")

    source = ct.convert(program, inputs=[ct.ImageType("x", (1, 3, 4, 6), color_layout="BGR")])
    source.input_description["x"] = "A photo"
    edited, spec = shipped(mil_mlir.load(source).rename({"x": "y", "y": "x"}), tmp_path)
    (given,) = spec.description.input
    assert (given.name, given.shortDescription) == ("y", "A photo")
    assert given.type.imageType.colorSpace == Picture.BGR
    pixels = RNG.integers(0, 256, (4, 6, 3), np.uint8)
    assert_array_equal(edited.predict({"y": pixels})["x"][0], pixels.T.swapaxes(1, 2)[::-1] + 1.0)


def test_a_renamed_input_keeps_its_ranges(tmp_path):
    program = layer(W, rows=None)
    program.set_ranges(x=[(1, 7), (4, 4)])
    edited, _ = shipped(opened(program, tmp_path / "m").rename({"x": "rows"}), tmp_path)
    assert edited.inputs["rows"].ranges == ((1, 7), (4, 4))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.rename({"q": "r"}), "no program has a feature 'q'; expected one of x, y"),
        (lambda m: m.rename({"x": "y"}), "already has an input or an output 'y'"),
        (lambda m: m.rename({"x": "2 x"}), "expected letters, digits"),
        (lambda m: m.rename({"x": "state"}), "reserved name"),
        (lambda m: m.rename({}), "expected at least one old=new"),
        (lambda m: m.rename({"x": "r"}, function="f"), "no function 'f'; expected one of main"),
        (lambda m: m.set_types({"x": bool}), "expected fp16, fp32 or int32"),
        (lambda m: m.add_outputs("hiden"), "the nearest name is 'hidden'"),
        (lambda m: m.drop_outputs("y"), "the last output"),
        (lambda m: m.drop_outputs("x"), "no program has an output 'x'"),
        (lambda m: m.set_metadata(features={"q": "?"}), "no program has a feature 'q'"),
        (lambda m: m.make_image("x", colors="rgb"), "expected gray or gray-fp16"),
        (lambda m: m.make_image("x", bias=[1, 2]), "bias has 2 numbers"),
        (lambda m: m.make_image("x", scale=1e99), "expected finite numbers"),
        (lambda m: m.make_image("x", channels_last=True), "an image needs"),
        (lambda m: m.make_image("x").set_types({"x": "fp16"}), "'x' is not an array"),
        (lambda m: m.make_array("x"), "'x' is not an image"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(model, edit, message):
    before = model.to_mlir()
    with pytest.raises(mil_mlir.Error, match=message):
        edit(model)
    assert model.to_mlir() == before


def test_types_change_behind_casts_which_go_again(tmp_path):
    source = opened(layer(W, opset="ios15"), tmp_path / "m")
    edited, spec = shipped(source.set_types({"x": np.int32, "y": "float16"}), tmp_path)
    assert spec.description.input[0].type.multiArrayType.dataType == Array.INT32
    assert spec.description.output[0].type.multiArrayType.dataType == Array.FLOAT16
    x = np.array([[1, -2, 3, 4]], np.int32)
    y = edited.predict({"x": x})["y"]
    assert y.dtype == np.float16
    assert_allclose(y, np.maximum(x @ W.T, 0), rtol=1e-3)
    back = source.set_types({"x": "fp16", "y": "fp16"}).set_types({"x": "fp32", "y": "fp32"})
    assert "cast" not in back.to_mil()


def test_a_cast_through_integers_stays(model):
    truncated = model.set_types({"y": "int32"}).set_types({"y": "fp32"})
    assert_array_equal(truncated.predict({"x": X * 9})["y"], np.trunc(Y * 9))


def test_outputs_come_and_go(tmp_path):
    p = Program("ios15")
    x, z = p.input("x", X), p.input("z", X)
    mask = p.op("greater", X > 0, "mask", x=x, y=0.0)
    p.output(p.op("select", X, "y", cond=mask, a=z, b=0.0))
    edited, spec = shipped(
        opened(p, tmp_path / "m").add_outputs("mask").drop_outputs("y"), tmp_path
    )
    assert (names(spec.description.input), names(spec.description.output)) == (["x"], ["mask"])
    assert_array_equal(edited.predict({"x": X})["mask"], (X > 0).astype(np.int32), strict=True)


def test_metadata_reach_each_container(model, tmp_path):
    text = 'it\'s {"a": [1, 2]}, ünïcode'
    edited = model.set_metadata(author=text, version="2", user={"k": text, "old": "1"})
    edited = edited.set_metadata(license="MIT", user={"old": ""}, features={"y": "Scores"})
    _, spec = shipped(edited, tmp_path)
    metadata = spec.description.metadata
    assert (metadata.author, metadata.versionString, metadata.license) == (text, "2", "MIT")
    assert dict(metadata.userDefined) == {"k": text}
    assert spec.description.output[0].shortDescription == "Scores"

    edited.save(tmp_path / "a.mlmodelc")
    flag = '--mil-set-metadata=author="A. N. Other" user=k=v features=x=Numbers'
    compiled = optimize(tmp_path / "a.mlmodelc", tmp_path / "b.mlmodelc", flag)
    (shown,) = json.loads((compiled / "metadata.json").read_text())
    assert (shown["author"], shown["license"]) == ("A. N. Other", "MIT")
    assert shown["userDefinedMetadata"] == {"k": "v"}
    assert shown["inputSchema"][0]["shortDescription"] == "Numbers"


LAYOUTS = {
    (1, 3, 4, 5): lambda rows: rows.transpose(2, 0, 1)[None],
    (1, 4, 5, 3): lambda rows: rows[None],
    (3, 4, 5): lambda rows: rows.transpose(2, 0, 1),
    (4, 5, 3): lambda rows: rows,
}


@pytest.mark.parametrize("colors", ["rgb", "bgr"])
@pytest.mark.parametrize("shape", LAYOUTS)
def test_images_in_and_out(tmp_path, shape, colors):
    source = opened(negation(shape), tmp_path / "m")
    pixels = RNG.integers(0, 256, (4, 5, 3), np.uint8)
    ordered = pixels[..., ::-1] if colors == "bgr" else pixels
    scale, bias = np.array([0.5, 0.25, 0.125]), np.array([-1, 0, 2])
    taking = source.make_image("x", scale=scale, bias=bias, colors=colors)
    edited, spec = shipped(taking, tmp_path)
    image = spec.description.input[0].type.imageType
    assert (image.height, image.width, image.colorSpace) == (4, 5, getattr(Picture, colors.upper()))
    y = edited.predict({"x": Image.fromarray(pixels)})["y"]
    assert_array_equal(y, -LAYOUTS[shape](ordered * scale + bias))

    both = taking.make_image("y", scale=-1 / scale, bias=-bias / scale, colors=colors)
    edited, spec = shipped(both, tmp_path)
    assert spec.description.output[0].type.imageType == image
    assert_array_equal(edited.to_pixels("y", edited.predict({"x": pixels})["y"]), pixels)

    edited, spec = shipped(both.make_array("x", scale=255).make_array("y"), tmp_path)
    for feature in (*spec.description.input, *spec.description.output):
        assert feature.type.multiArrayType.shape == [1, 3, 4, 5]
    planes = ordered.transpose(2, 0, 1)[None]
    assert_allclose(edited.predict({"x": planes / 255})["y"], planes, atol=1e-3)


def test_a_gray_image_of_halves_raises_the_opset(tmp_path):
    source = opened(negation((4, 5), opset="ios15"), tmp_path / "m")
    edited, spec = shipped(source.make_image("x", colors="gray-fp16", scale=2), tmp_path)
    assert spec.description.input[0].type.imageType.colorSpace == Picture.GRAYSCALE_FLOAT16
    assert spec.specificationVersion == 7
    depth = normal(4, 5).astype(np.float16)
    assert_array_equal(edited.predict({"x": depth})["y"], -2 * depth)


@pytest.mark.parametrize(
    "shapes", [([1, 2, 3, 3], [[1, 1], [2, 8], [3, 9], [3, 3]]), [[1, 2, 3, 3], [1, 8, 9, 3]]]
)
def test_flexible_sizes_follow_the_channels(tmp_path, shapes):
    program = negation((1, None, None, 3), "fp16")
    program.function_attributes = flexible(x=shapes)
    edited = opened(program, tmp_path / "m").make_image("x").make_image("y", scale=-1)
    edited, spec = shipped(edited, tmp_path)
    image = spec.description.input[0].type.imageType
    assert (image.height, image.width) == (2, 3)
    sizes = [(size.height, size.width) for size in image.enumeratedSizes.sizes]
    largest = (
        image.imageSizeRange.heightRange.upperBound,
        image.imageSizeRange.widthRange.upperBound,
    )
    assert (8, 9) in [*sizes, largest]
    assert spec.description.output[0].type.imageType.HasField("imageSizeRange")
    pixels = RNG.integers(0, 256, (8, 9, 3), np.uint8)
    assert_array_equal(edited.to_pixels("y", edited.predict({"x": pixels})["y"]), pixels)


def test_a_pipeline_is_edited_as_one(pipeline, tmp_path):
    edited = pipeline.rename({"x": "a", "y": "b", "z": "c"}).set_types({"a": "fp16", "c": "fp16"})
    edited = edited.add_outputs("b").append_argmax("c", name="best")
    edited, spec = shipped(edited, tmp_path)
    assert (names(spec.description.input), names(spec.description.output)) == (["a"], ["b", "best"])
    assert spec.description.input[0].type.multiArrayType.dataType == Array.FLOAT16
    outputs = edited.predict({"a": X})
    assert_allclose(outputs["b"], Y, atol=1e-2)
    assert outputs["best"] == np.maximum(Y @ V.T, 0).argmax()

    edited, spec = shipped(edited.drop_outputs("b").make_image("a", scale=0.5), tmp_path)
    assert names(spec.description.output) == ["best"]
    assert spec.description.input[0].type.imageType.width == 4
    with pytest.raises(mil_mlir.Error, match="passes between the pipeline's stages"):
        edited.make_image("b")


def test_flags_run_once_on_a_pipeline(pipeline, tmp_path):
    pipeline.save(tmp_path / "m.mlpackage")
    flags = ["--mil-rename=x=features", "--mil-rename=features=a z=b", "--mil-append-softmax"]
    edited = optimize(tmp_path / "m.mlpackage", tmp_path / "out.mlpackage", *flags)
    tool("mil-opt", edited, "--mil-verify-coreml")
    description = read_spec(edited).description
    assert names([*description.input, *description.output]) == ["a", "b_softmax"]


def test_a_suppression_stage_follows_a_rename(tmp_path):
    boxes = np.array([[5, 5, 4, 4], [5, 5, 4, 3.5], [20, 20, 2, 2]], np.float32)
    scores = np.array([[0.5], [0.75], [0.625]], np.float32)
    p = Program()
    for name, value in (("boxes", boxes), ("scores", scores)):
        p.output(p.op("identity", value, name, x=p.input(f"raw_{name}", value)))
    detector = opened(p, tmp_path / "m").to_coremltools()
    stage = ct.proto.Model_pb2.Model(specificationVersion=3)
    for given in detector.get_spec().description.output:
        stage.description.input.append(given)
        stage.description.output.add(name=f"best_{given.name}").type.CopyFrom(given.type)
    nms = stage.nonMaximumSuppression
    nms.iouThreshold = 0.5
    nms.coordinatesInputFeatureName, nms.coordinatesOutputFeatureName = "boxes", "best_boxes"
    nms.confidenceInputFeatureName, nms.confidenceOutputFeatureName = "scores", "best_scores"
    pipeline = mil_mlir.load(ct.utils.make_pipeline(detector, ct.models.MLModel(stage)))
    edited = pipeline.rename({"boxes": "b", "best_boxes": "found"}).drop_outputs("best_scores")
    outputs = shipped(edited, tmp_path)[0].predict(p.inputs)
    assert outputs.keys() == {"found"}
    assert_array_equal(outputs["found"][:2], boxes[1:])
    with pytest.raises(mil_mlir.Error, match="which the nonMaximumSuppression stage has"):
        edited.set_types({"b": "fp16"})
