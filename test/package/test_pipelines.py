"""Pipelines, in both containers and in .mlir."""

import shutil

import numpy as np
import pytest

from support import SHARED, run, tool
from support.containers import (
    WEIGHTS_ITEM,
    blobs,
    compiled_description,
    linear,
    messages,
    read_spec,
    refusal,
    translate,
    tree,
    write_spec,
)

FIRST = np.float32([[1, 2], [3, 4]])
SECOND = np.float32([[1, 0], [1, 1]])


def result_of(model):
    return run(model, {"x": np.ones((1, 2))}, engine="reference")["z"].tolist()


@pytest.fixture
def pipeline(tmp_path):
    """Two stages whose weight files have the same name."""
    folder = tmp_path / "source.mlmodelc"
    linear(FIRST, "x", "y").save(folder / "model0")
    linear(SECOND, "y", "z").save(folder / "model1")
    return folder


def with_stage(pipeline, folder, kind):
    """A package of the pipeline and one more stage, whose parameters are also returned."""
    package = translate(pipeline, folder / "staged.mlpackage")
    spec = read_spec(package)
    stage = spec.pipeline.models.add(specificationVersion=3)
    stage.description.input.append(spec.description.output[0])
    stage.description.output.add(name="kept").type.CopyFrom(spec.description.output[0].type)
    spec.pipeline.names.extend(["first", "second", "last"])
    if kind == "nonMaximumSuppression":
        stage.nonMaximumSuppression.iouThreshold = 0.5
        stage.nonMaximumSuppression.stringClassLabels.vector.extend(["cat", "dog"])
    else:
        stage.neuralNetwork.layers.add(name="relu").activation.ReLU.SetInParent()
    spec.description.metadata.author = "Ada"
    return write_spec(spec, package)


@pytest.mark.parametrize("extension", ["mlir", "mlmodelc", "mlpackage"])
def test_each_stage_keeps_its_own_weights(tmp_path, pipeline, extension):
    saved = translate(pipeline, tmp_path / f"m.{extension}")
    shutil.rmtree(pipeline)
    assert result_of(saved) == [[3, 10]]


def test_a_pipeline_without_a_description_gets_one(tmp_path, pipeline):
    spec = read_spec(translate(pipeline, tmp_path / "m.mlpackage"))
    assert [f.name for f in spec.description.input] == ["x"]
    assert [f.name for f in spec.description.output] == ["z"]
    assert [stage.WhichOneof("Type") for stage in spec.pipeline.models] == ["mlProgram"] * 2


def test_weights_that_stages_share_are_saved_once(tmp_path, pipeline):
    (pipeline / "model0" / "weights").rename(pipeline / "weights")
    for text in pipeline.glob("*/model.mil"):
        text.write_text(text.read_text().replace("@model_path/", "@model_path/../"))
    compiled = translate(pipeline, tmp_path / "m.mlmodelc")
    assert [path for path in tree(compiled) if "weight" in path] == ["weights/weight.bin"]
    package = translate(compiled, tmp_path / "m.mlpackage")
    assert blobs(package / WEIGHTS_ITEM / "weight.bin") == [FIRST.tobytes()]
    assert result_of(compiled) == result_of(package) == [[17, 37]]


def test_a_stage_cannot_reach_outside_the_pipeline(tmp_path, pipeline):
    shutil.copytree(pipeline / "model0" / "weights", tmp_path / "weights")
    text = pipeline / "model0" / "model.mil"
    text.write_text(text.read_text().replace("@model_path/", "@model_path/../../"))
    assert "leaves the model's folder" in refusal(pipeline, tmp_path / "m.mlmodelc")


@pytest.mark.parametrize("kind", ["nonMaximumSuppression", "neuralNetwork"])
def test_other_kinds_of_stage_come_back_unchanged(tmp_path, pipeline, kind):
    package = with_stage(pipeline, tmp_path, kind)
    done = tool("mil-translate", package, "-o", tmp_path / "m.mlmodelc")
    assert ("only Apple's compiler" in done.stderr) == (kind == "neuralNetwork")
    text = translate(tmp_path / "m.mlmodelc", tmp_path / "m.mlir")
    before, after = read_spec(package), read_spec(translate(text, tmp_path / "back.mlpackage"))
    assert after.description == before.description
    assert after.pipeline.names == before.pipeline.names
    assert after.pipeline.models[2] == before.pipeline.models[2]


def test_a_suppression_stage_is_its_specification_behind_a_header(tmp_path, pipeline):
    package = with_stage(pipeline, tmp_path, "nonMaximumSuppression")
    files = tree(translate(package, tmp_path / "m.mlmodelc"))
    assert (
        b"generic.model0v9.0.0generic.model1v9.0.0generic.model2v1.0.0spec"
        in files["coremldata.bin"]
    )
    stage = files["model2/coremldata.bin"]
    assert messages().Model.FromString(stage[72:]) == read_spec(package).pipeline.models[2]


def test_a_compiled_network_stage_is_copied_but_has_no_package_form(tmp_path, pipeline):
    (pipeline / "model2").mkdir()
    (pipeline / "model2" / "model.espresso.net").write_text("{}")
    (pipeline / "model2" / "model.espresso.weights").write_bytes(b"\1\2")
    saved = translate(pipeline, tmp_path / "m.mlmodelc")
    assert tree(saved / "model2") == tree(pipeline / "model2")
    assert "stage has no package form" in refusal(saved, tmp_path / "m.mlpackage")


def test_a_missing_stage_is_refused(tmp_path, pipeline):
    compiled = translate(pipeline, tmp_path / "m.mlmodelc")
    shutil.rmtree(compiled / "model1")
    assert "found 1 stages; expected 2" in refusal(compiled, tmp_path / "out.mlmodelc")


def test_the_description_follows_a_change_in_a_stage(tmp_path, pipeline):
    text = translate(translate(pipeline, tmp_path / "m.mlpackage"), tmp_path / "m.mlir")
    text.write_text(text.read_text().replace("tensor<1x2xf32>", "tensor<5x2xf32>"))
    _, description, _ = compiled_description(translate(text, tmp_path / "m.mlmodelc"))
    shapes = [f.type.multiArrayType.shape for f in (*description.input, *description.output)]
    assert shapes == [[5, 2], [5, 2]]


def test_mil_text_holds_no_pipeline(tmp_path, pipeline):
    assert "the model is a pipeline" in refusal(pipeline, tmp_path / "m.mil")


@pytest.mark.shared
def test_apples_stages_come_back_byte_for_byte(tmp_path):
    source = SHARED / "corpus" / "coremlc-pipeline"
    text = translate(source, tmp_path / "m.mlir")
    assert tree(source).items() <= tree(translate(text, tmp_path / "m.mlmodelc")).items()
