"""A damaged or foreign container gets a message and exit code 1."""

import json
import os
import random
import shutil
import struct
import subprocess

import numpy as np
import pytest
from google.protobuf.wrappers_pb2 import BytesValue

from support import BUILD, LONG_CHECKS, Program, tool
from support.containers import (
    MODEL_ITEM,
    compiled_description,
    linear,
    messages,
    read_spec,
    refusal,
    translate,
    tree,
    write_spec,
)

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    source = linear(np.ones((3, 4), np.float32)).save(folder / "source.mlmodelc")
    return [translate(source, folder / name) for name in ("m.mlmodelc", "m.mlpackage")]


@pytest.fixture
def compiled(tmp_path, originals):
    return shutil.copytree(originals[0], tmp_path / "m.mlmodelc")


@pytest.fixture
def package(tmp_path, originals):
    return shutil.copytree(originals[1], tmp_path / "m.mlpackage")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.mlmodelc"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("neuralNetwork", "a neural network in Core ML's older format"),
        ("neuralNetworkClassifier", "a neural network in Core ML's older format"),
        ("treeEnsembleRegressor", "of kind treeEnsembleRegressor, not an ML program"),
    ],
)
def test_another_kind_of_model_gets_one_line(tmp_path, out, kind, words):
    spec = messages().Model(specificationVersion=4)
    getattr(spec, kind).SetInParent()
    package = write_spec(spec, tmp_path / "old.mlpackage")
    for model in (package, package / MODEL_ITEM):
        (line,) = refusal(model, out).splitlines()
        assert words in line


def test_a_compiled_neural_network_gets_one_line(tmp_path, out):
    (tmp_path / "old.mlmodelc").mkdir()
    (tmp_path / "old.mlmodelc" / "model.espresso.net").write_text("{}")
    (line,) = refusal(tmp_path / "old.mlmodelc", out).splitlines()
    assert "neural network" in line


def test_an_encrypted_model_gets_one_line(compiled, out):
    (compiled / "model.mil").write_bytes(random.Random(0).randbytes(4096))
    for model in (compiled, compiled / "model.mil"):
        (line,) = refusal(model, out).splitlines()
        assert "encrypted" in line


def test_a_bare_model_file_opens_with_its_weights(package, out):
    assert tree(translate(package / MODEL_ITEM, out))["weights/weight.bin"]


def test_git_lfs_pointers_are_named(compiled, package, out):
    for model, name in (
        (compiled, "metadata.json"),
        (compiled, "coremldata.bin"),
        (compiled, "model.mil"),
        (package, MODEL_ITEM),
        (package, "Manifest.json"),
    ):
        (model / name).write_text(LFS_POINTER)
        assert f"{name}: error: found a Git LFS pointer" in refusal(model, out)


def test_a_truncated_description_is_refused(compiled, out):
    header = compiled / "coremldata.bin"
    header.write_bytes(header.read_bytes()[:90])
    assert "coremldata.bin: error: expected the description" in refusal(compiled, out)


def test_a_missing_program_is_named(compiled, out):
    (compiled / "model.mil").unlink()
    assert "model.mil is missing" in refusal(compiled, out)


def test_a_pipe_in_place_of_a_file_does_not_hang(compiled, out):
    (compiled / "metadata.json").unlink()
    os.mkfifo(compiled / "metadata.json")
    assert "not a regular file" in refusal(compiled, out)


@pytest.mark.parametrize("absolute", [False, True])
def test_a_manifest_stays_inside_its_package(tmp_path, package, out, absolute):
    outside = shutil.copy(package / MODEL_ITEM, tmp_path / "outside.mlmodel")
    manifest = json.loads((package / "Manifest.json").read_text())
    root = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]
    root["path"] = str(outside) if absolute else "../../outside.mlmodel"
    (package / "Manifest.json").write_text(json.dumps(manifest))
    assert "leaves the model's folder" in refusal(package, out)


def test_deep_nesting_is_refused(tmp_path, package, out):
    (package / "Manifest.json").write_text("[" * 100_000)
    assert "--max-nesting" in refusal(package, out)
    (tmp_path / "deep.mlir").write_text("module {" * 100_000)
    assert "--max-nesting" in refusal(tmp_path / "deep.mlir", out)


def test_nothing_foreign_is_copied_or_quoted_through_a_link(tmp_path, compiled, out):
    private = tmp_path / "private.txt"
    private.write_text("my diary")
    for name in ("extra.txt", "metadata.json", "analytics/coremldata.bin"):
        (compiled / name).unlink(missing_ok=True)
        (compiled / name).symlink_to(private)
    done = tool("mil-translate", compiled, "-o", out)
    assert "'extra.txt' is not copied" in done.stderr
    assert not any(b"my diary" in data for data in tree(out).values())

    (compiled / "model.mil").unlink()
    (compiled / "model.mil").symlink_to(private)
    assert "my diary" not in refusal(compiled, out)


def test_nothing_foreign_is_copied_through_a_linked_stage(tmp_path, compiled, out):
    (compiled / "diary.txt").write_text("my diary")
    (tmp_path / "outer.mlmodelc").mkdir()
    (tmp_path / "outer.mlmodelc" / "model0").symlink_to(compiled)
    done = tool("mil-translate", tmp_path / "outer.mlmodelc", "-o", out)
    assert "'diary.txt' is not copied" in done.stderr
    assert not any(b"my diary" in data for data in tree(out).values())


def test_two_dots_after_a_linked_folder_stay_in_the_model(tmp_path, compiled, out):
    (tmp_path / "elsewhere" / "inner").mkdir(parents=True)
    (compiled / "link").symlink_to(tmp_path / "elsewhere" / "inner")
    shutil.copy(compiled / "weights" / "weight.bin", tmp_path / "elsewhere")
    text = compiled / "model.mil"
    text.write_text(text.read_text().replace("/weights/", "/link/../"))
    assert not list(translate(compiled, out).rglob("weight*.bin"))
    assert "is missing" in tool("mil-run", compiled, "--random-inputs", status=1).stderr


def test_a_link_to_an_endless_device_is_refused(tmp_path, out):
    (tmp_path / "m.mil").symlink_to("/dev/zero")
    assert "not a regular file" in refusal(tmp_path / "m.mil", out)


def test_records_that_share_their_data_are_not_multiplied(tmp_path, out):
    p = Program()
    p.output(*(p.const(np.ones(size, np.float32), blob=True) for size in (16, 1000)))
    model = p.save(tmp_path / "m.mlmodelc")
    (model / "model.mil").write_text(p.text().replace("[16]", "[1000]"))
    weights = bytearray((model / "weights" / "weight.bin").read_bytes())
    struct.pack_into("<QQ", weights, 72, 4000, 256)
    (model / "weights" / "weight.bin").write_bytes(weights)
    assert "records overlap in 'weights/weight.bin'" in refusal(model, out)


@pytest.mark.parametrize("extension", ["mlir", "mlmodelc", "mlpackage"])
def test_the_limits_hold_in_every_container(tmp_path, out, extension):
    p = Program()
    x = p.input("x", np.ones([1] * 20, np.float32))
    for _ in range(10):
        x = p.op("add", x, x=x, y=1.0)
    p.output(x)
    model = translate(p.save(tmp_path / "deep.mlmodelc"), tmp_path / f"m.{extension}")
    translate(model, out, "--max-ops=10", "--max-nesting=20")
    assert "--max-ops raises it" in refusal(model, out, "--max-ops=9")
    assert "the rank 20 is above the limit of 19" in refusal(model, out, "--max-nesting=19")
    assert "--max-allocation raises it" in refusal(model, out, "--max-allocation=100")


def test_enumerated_shapes_are_not_multiplied_by_the_inputs(tmp_path, out):
    p = Program()
    p.output(*(p.input(f"x{i}", [1.0], [None]) for i in range(600)))
    package = translate(p.save(tmp_path / "wide.mlmodelc"), tmp_path / "wide.mlpackage")
    spec = read_spec(package)
    for index, feature in enumerate(spec.description.input):
        for size in range(1 if index else 600):
            feature.type.multiArrayType.enumeratedShapes.shapes.add().shape.append(size + 1)
    translate(write_spec(spec, package), out)
    assert (out / "model.mil").stat().st_size < 100_000
    assert compiled_description(out)[1].input == spec.description.input


def test_nested_pipelines_are_limited(tmp_path, compiled, package, out):
    for _ in range(65):
        spec = messages().Model()
        spec.pipeline.SetInParent()
        # A stage is field 1 of the pipeline, as bytes are of this message.
        stage = BytesValue(value=(package / MODEL_ITEM).read_bytes()).SerializeToString()
        field = BytesValue(value=stage).SerializeToString()
        (package / MODEL_ITEM).write_bytes(spec.SerializeToString()[:-1] + field[1:])
    shutil.copytree(compiled, tmp_path.joinpath("deep.mlmodelc", *["model0"] * 65))
    for model in (package, tmp_path / "deep.mlmodelc"):
        assert "--max-nesting raises it" in refusal(model, out)
        translate(model, tmp_path / "out.mlir", "--max-nesting=65")


def test_a_pipeline_that_is_its_own_stage_is_refused(tmp_path, out):
    (tmp_path / "loop.mlmodelc").mkdir()
    (tmp_path / "loop.mlmodelc" / "model0").symlink_to(".")
    assert "a link to another part of the pipeline" in refusal(tmp_path / "loop.mlmodelc", out)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 2", "has format 2; this version of mil-mlir reads format 1"),
        ("specification = 9 : i32", 'specification = "9"', "is the wrong kind of attribute"),
        ("metadata.json", "../metadata.json", "'../metadata.json' leaves the model's folder"),
        ('description = "', 'description = "\\FF', "the description in 'mil.container' is damaged"),
    ],
)
def test_the_container_attribute_is_checked(tmp_path, compiled, out, old, new, words):
    text = translate(compiled, tmp_path / "m.mlir")
    edited = text.read_text().replace("metadata.json =", '"metadata.json" =')
    text.write_text(edited.replace(old, new, 1))
    assert words in refusal(text, out)


def break_rank(weight, product):
    weight.outputs[0].type.tensorType.rank = 3


def break_extent(weight, product):
    for extent in weight.outputs[0].type.tensorType.dimensions:
        extent.constant.size = 2**40


def break_count(weight, product):
    weight.attributes["val"].immediateValue.tensor.floats.values.append(1)


def break_name(weight, product):
    product.inputs["x"].arguments[0].name = "nowhere"


def break_shape(weight, product):
    product.outputs[0].type.tensorType.dimensions[1].constant.size = 7


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (break_rank, "const 'w': a tensor of rank 3 has 2 extents"),
        (break_extent, "const 'w': the number of elements in [1099511627776, 1099511627776]"),
        (break_count, "const 'w': a tensor of shape [3, 4] holds 1 values; expected 12"),
        (break_name, "'nowhere'"),
        (break_shape, "linear 'y'"),
    ],
)
def test_a_fault_in_a_package_names_its_op(package, out, damage, words):
    spec = read_spec(package)
    damage(*spec.mlProgram.functions["main"].block_specializations["CoreML8"].operations)
    message = refusal(write_spec(spec, package), out)
    assert message.startswith(f"{package}: error: ")
    assert words in message


@pytest.mark.parametrize("name", [MODEL_ITEM, "coremldata.bin"])
def test_no_change_of_a_few_bytes_crashes(tmp_path, compiled, package, name):
    model = package if name == MODEL_ITEM else compiled
    original = (model / name).read_bytes()
    rng = random.Random(0)
    for trial in range(1000 if LONG_CHECKS else 15):
        data = bytearray(original)
        for _ in range(rng.randint(1, 2)):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        (model / name).write_bytes(data)
        output = tmp_path / rng.choice(["out.mlmodelc", "out.mlpackage"])
        command = [BUILD / "bin" / "mil-translate", model, "-o", output]
        done = subprocess.run(command, capture_output=True, timeout=60, check=False)
        assert done.returncode == (1 if b"error: " in done.stderr else 0), trial
