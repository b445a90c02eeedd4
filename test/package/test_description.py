"""The description survives every container, and follows the IR when that changes."""

import json
import struct

import numpy as np
import pytest

from support import SHARED, Program, Type
from support.containers import (
    MODEL_ITEM,
    compiled_description,
    linear,
    messages,
    read_spec,
    translate,
    write_spec,
)

FP32 = 65568
RGB = 20
# Field 999, holding the number 7.
UNKNOWN_FIELD = b"\xb8\x3e\x07"


@pytest.fixture
def package(tmp_path):
    """A model with an image of two sizes, an optional input and metadata."""
    p = Program("ios17")
    image = p.input("image", Type("fp32", (1, 3, None, None)))
    p.output(p.op("mul", image, name="y", x=image, y=p.input("gain", [1.0])))
    package = translate(p.save(tmp_path / "source.mlmodelc"), tmp_path / "source.mlpackage")

    spec = read_spec(package)
    description = spec.description
    description.Clear()
    description.metadata.author = "Ada"
    description.metadata.userDefined["key"] = "value"
    picture = description.input.add(name="image", shortDescription="A photo").type.imageType
    picture.width, picture.height, picture.colorSpace = 8, 6, RGB
    picture.enumeratedSizes.sizes.add(width=8, height=6)
    picture.enumeratedSizes.sizes.add(width=4, height=2)
    gain = description.input.add(name="gain").type
    gain.isOptional = True
    gain.multiArrayType.shape.append(1)
    gain.multiArrayType.dataType = FP32
    gain.multiArrayType.floatDefaultValue = 2
    description.output.add(name="y").type.multiArrayType.dataType = FP32
    for message in (description, description.input[0], picture):
        message.MergeFromString(UNKNOWN_FIELD)
    return write_spec(spec, package)


def edited(model, folder, *replacements):
    """The model as .mlir, changed as a pass might change it."""
    file = translate(model, folder / "edited.mlir")
    head, body = file.read_text().split("\n", 1)
    for old, new in replacements:
        assert old in body
        body = body.replace(old, new)
    file.write_text(f"{head}\n{body}")
    return file


@pytest.mark.parametrize("via", ["mlir", "mlmodelc", "mlpackage"])
def test_an_untouched_description_comes_back(tmp_path, package, via):
    back = translate(translate(package, tmp_path / f"m.{via}"), tmp_path / "back.mlpackage")
    assert read_spec(back).description == read_spec(package).description


def test_unknown_fields_and_items_of_a_package_are_kept(tmp_path, package):
    spec = read_spec(package)
    spec.mlProgram.docString = "About this program"
    function = spec.mlProgram.functions["main"]
    block = function.block_specializations["CoreML7"]
    for message in (spec, spec.mlProgram, function, block, block.operations[0]):
        message.MergeFromString(UNKNOWN_FIELD)
    write_spec(spec, package)
    manifest = json.loads((package / "Manifest.json").read_text())
    manifest["itemInfoEntries"]["X"] = {"author": "me", "name": "n", "path": "me/notes.json"}
    (package / "Manifest.json").write_text(json.dumps(manifest))
    (package / "Data/me").mkdir()
    (package / "Data/me/notes.json").write_text("[]")

    back = translate(translate(package, tmp_path / "m.mlir"), tmp_path / "back.mlpackage")
    assert read_spec(back) == spec
    assert (back / MODEL_ITEM).read_bytes().count(UNKNOWN_FIELD) == 8
    assert (back / "Data/me/notes.json").read_text() == "[]"
    assert json.loads((back / "Manifest.json").read_text()) == manifest


def test_fixing_a_shape_updates_every_file(tmp_path, package):
    compiled = translate(package, tmp_path / "flexible.mlmodelc")
    assert '{{"image", [1, 3, 2, 4]}}' in (compiled / "model.mil").read_text()
    fixed = translate(edited(compiled, tmp_path, ("3x?x?", "3x2x4")), tmp_path / "m.mlmodelc")

    _, description, _ = compiled_description(fixed)
    picture = description.input[0].type.imageType
    assert (picture.width, picture.height, picture.colorSpace) == (4, 2, RGB)
    assert picture.WhichOneof("SizeFlexibility") is None
    assert description.input[0].shortDescription == "A photo"
    assert description.input[1] == read_spec(package).description.input[1]
    assert description.output[0].type.multiArrayType.shape == [1, 3, 2, 4]
    assert "FlexibleShapeInformation" not in (fixed / "model.mil").read_text()
    (metadata,) = json.loads((fixed / "metadata.json").read_text())
    assert metadata["inputSchema"][0]["formattedType"] == "Image (Color 4 \u00d7 2)"
    assert metadata["outputSchema"][0]["shape"] == "[1, 3, 2, 4]"
    assert metadata["author"] == "Ada"


def test_renamed_features_replace_the_old_ones(tmp_path, package):
    text = edited(package, tmp_path, ('mil.name = "gain"', 'mil.name = "g"'), ('"y"', '"z"'))
    description = read_spec(translate(text, tmp_path / "m.mlpackage")).description
    assert [f.name for f in description.input] == ["image", "g"]
    assert [f.name for f in description.output] == ["z"]
    assert not description.input[1].type.isOptional


def test_raising_the_opset_raises_the_versions(tmp_path, package):
    raised = translate(edited(package, tmp_path, ("ios17", "ios18")), tmp_path / "m.mlmodelc")
    assert (read_spec(package).specificationVersion, compiled_description(raised)[0]) == (8, 9)
    assert (raised / "model.mil").read_text().startswith("program(1.3)")
    assert json.loads((raised / "metadata.json").read_text())[0]["availability"]["iOS"] == "18.0"


@pytest.mark.parametrize(
    ("opset", "dtype", "version"),
    [("ios15", "f4", 6), ("ios15", "f2", 7), ("ios17", "f2", 8), ("ios18", "f4", 9)],
)
def test_the_version_is_the_first_that_holds_the_model(tmp_path, opset, dtype, version):
    source = linear(np.ones((2, 2), dtype), opset=opset).save(tmp_path / "m.mlmodelc")
    assert read_spec(translate(source, tmp_path / "m.mlpackage")).specificationVersion == version


def test_functions_states_and_the_default_are_described(tmp_path):
    functions = ""
    for name in ("decode", "prefill"):
        p = Program(function=name)
        cache = p.state("cache", np.zeros((2, 3), np.float16))
        p.output(p.op("read_state", Type("fp16", (2, 3)), name="y", input=cache))
        functions += p.text().split("{\n", 1)[1].removesuffix("}\n")
    (tmp_path / "m.mil").write_text(f"program(1.3) {{\n{functions}}}")
    package = translate(tmp_path / "m.mil", tmp_path / "m.mlpackage")
    spec = read_spec(package)
    assert [f.name for f in spec.description.functions] == ["decode", "prefill"]
    assert spec.description.functions[1].state[0].type.stateType.arrayType.shape == [2, 3]

    spec.description.defaultFunctionName = "prefill"
    compiled = translate(write_spec(spec, package), tmp_path / "m.mlmodelc")
    _, description, trailer = compiled_description(translate(compiled, compiled))
    assert description.defaultFunctionName == "prefill"
    assert trailer == struct.pack("<I12x", 502) * 2


def test_a_classifier_keeps_its_labels(tmp_path):
    p = Program("ios16")
    scores = p.op("softmax", Type("fp32", (2,)), name="scores", x=p.input("x", [0.0, 1.0]))
    results = p.ops(
        "classify",
        ["string", "dict<string, fp64>"],
        names=["label", "odds"],
        probabilities=scores,
        classes="CLASSES",
    )
    p.output(*results)
    classes = 'list<string, 2>(["cat", "dog"])'
    (tmp_path / "m.mil").write_text(p.text().replace('string("CLASSES")', classes))
    package = translate(tmp_path / "m.mil", tmp_path / "m.mlpackage")
    description = read_spec(package).description
    assert [f.type.WhichOneof("Type") for f in description.output] == [
        "stringType",
        "dictionaryType",
    ]
    assert (description.predictedFeatureName, description.predictedProbabilitiesName) == (
        "label",
        "odds",
    )

    compiled = translate(package, tmp_path / "m.mlmodelc")
    assert classes in (compiled / "model.mil").read_text().replace("tensor<string, []>", "string")
    renamed = translate(edited(compiled, tmp_path, ('"scores"', '"p"')), compiled)
    expected = struct.pack("<QQQQ3sQ3sQ1sQ", 403, 100, 2, 3, b"cat", 3, b"dog", 1, b"p", 0)
    assert compiled_description(renamed)[2] == expected


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", ["coremlc-enumerated-hash-keys", "coremlc-multifunction-range", "minilm-fp16"]
)
def test_flexible_shapes_return_from_a_package_as_apple_prints_them(tmp_path, name):
    source = SHARED / "corpus" / name
    package = translate(source, tmp_path / "m.mlpackage")
    spec = read_spec(package)
    assert not any(function.attributes for function in spec.mlProgram.functions.values())
    spec.specificationVersion = 9
    back = translate(write_spec(spec, package), tmp_path / "m.mil")
    assert back.read_text() == (source / "model.mil").read_text()


@pytest.mark.shared
def test_a_description_made_from_the_ir_is_apples(tmp_path):
    source = SHARED / "corpus" / "coremltools-mul"
    version, expected, trailer = compiled_description(source)
    expected.metadata.CopyFrom(messages().Metadata())
    made = translate(source / "model.mil", tmp_path / "m.mlmodelc")
    assert compiled_description(made) == (version, expected, trailer)
    assert (made / "coremldata.bin").read_bytes()[:75] == (source / "coremldata.bin").read_bytes()[
        :75
    ]
