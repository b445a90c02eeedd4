"""The samples that mil-opt takes are checked as mil-run's inputs are."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image

from support import Program, run, tool

PASSES = ["--mil-lint-ane=inputs=", "--mil-cast-fp16=inputs=", "--mil-stabilize-fp16=inputs="]


def complaint(folder, arrays, flag, *flags, status=1):
    p = Program()
    count = p.op("identity", [1], x=p.input("count", [1]))
    number = p.op("cast", [1.0], x=count, dtype="fp32")
    p.output(p.op("abs", number, x=number))
    total = np.float16([0])
    p.output(p.op("read_state", total, input=p.state("total", total)))
    np.savez(folder / "in.npz", **arrays)
    flags = (f"{flag}{folder / 'in.npz'}", *flags, "-o", "/dev/null")
    return tool("mil-opt", p.save(folder / "m.mlmodelc"), *flags, status=status).stderr


@pytest.mark.parametrize(
    "flags",
    [*([flag] for flag in PASSES), ["--inputs=", "--mil-verify-numerics", "--mil-optimize"]],
)
def test_an_integer_must_fit(tmp_path, flags):
    message = complaint(tmp_path, {"count": [2**32 + 1]}, *flags)
    assert "input 'count' holds 4294967297 at element 0, which does not fit int32" in message


@pytest.mark.parametrize("flag", PASSES)
def test_a_missing_input_lists_the_inputs(tmp_path, flag):
    message = complaint(tmp_path, {"cuont": [1]}, flag)
    assert "count: tensor<int32, [1]>\n  total: state<tensor<fp16, [1]>>" in message


@pytest.mark.parametrize("flag", PASSES)
def test_a_misspelt_state_gets_a_warning(tmp_path, flag):
    warning = "'totl' is not an input, and state 'total' starts as zeros"
    assert warning in complaint(tmp_path, {"count": [1], "totl": [1]}, flag, status=0)
    assert "not an input" not in complaint(tmp_path, {"count": [1]}, flag, status=0)


def package(folder, body, inputs, name="m"):
    specs = [mb.TensorSpec(feature.shape.shape) for feature in inputs]
    program = mb.program(input_specs=specs, opset_version=ct.target.iOS17)(body)
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    model = ct.convert(program, inputs=inputs, minimum_deployment_target=ct.target.iOS17, **options)
    model.save(folder / f"{name}.mlpackage")
    return folder / f"{name}.mlpackage"


def root_of_square(x):
    """Overflows in fp16 from 256."""
    return mb.sqrt(x=mb.square(x=x, name="squares"), name="y")


def cast(model, entries, status=0):
    flag = f"--mil-cast-fp16=inputs={entries}"
    return tool("mil-opt", model, flag, "-o", model.parent / "out.mlpackage", status=status).stderr


def test_an_optional_input_takes_its_default(tmp_path):
    gain = ct.TensorType("gain", (4,), default_value=np.full(4, 300, np.float32))
    model = package(
        tmp_path,
        lambda x, gain: root_of_square(mb.mul(x=x, y=gain)),
        [ct.TensorType("x", (4,)), gain],
    )
    np.savez(tmp_path / "in.npz", x=np.ones(4))
    cast(model, tmp_path / "in.npz")
    outputs = run(tmp_path / "out.mlpackage", {"x": np.ones(4)}, "--precision=fp16")
    assert outputs["y"].tolist() == [300] * 4
    verify = ["--mil-verify-numerics", f"--inputs={tmp_path}/in.npz"]
    tool("mil-opt", model, "--mil-cast-fp16", *verify, "-o", "/dev/null")

    np.savez(tmp_path / "in.npz", x=np.ones(4), gian=np.ones(4))
    assert "'gian' is not an input, and 'gain' is missing" in cast(model, tmp_path / "in.npz", 1)


def test_a_folder_gives_each_of_its_samples(tmp_path):
    model = package(tmp_path, root_of_square, [ct.TensorType("x", (4,))])
    folder = tmp_path / "samples"
    folder.mkdir()
    assert "holds no samples" in cast(model, folder, status=1)
    for name, value in [("a", 1), ("b", 300), ("c", 2)]:
        np.savez(folder / f"{name}.npz", x=np.full(4, value))
    for clutter in ("._a.npz", "notes.txt"):
        (folder / clutter).write_text("not an array")
    message = cast(model, folder)
    assert "on 3 samples" in message and "ops in fp32: 2 of 2" in message

    blind = tmp_path / "blind.mlpackage"
    tool("mil-opt", model, "--mil-cast-fp16", "-o", blind)
    assert "on sample 2" in tool("mil-run", blind, "--drift", f"--inputs={folder}", status=1).stdout


@pytest.mark.parametrize(
    ("entries", "count"),
    [
        ("{0}/b.png", 1),
        ("x={0}/b.png", 1),
        ("{0}", 2),
        ("x={0}", 2),
        ("x={0}/a.png,x={0}/b.png", 2),
    ],
)
def test_pictures_are_samples(tmp_path, entries, count):
    model = package(tmp_path, root_of_square, [ct.ImageType("x", (1, 3, 4, 4), scale=2)])
    folder = tmp_path / "pictures"
    folder.mkdir()
    for name, shade in [("a", 10), ("b", 200)]:
        Image.new("RGB", (9, 7), (shade,) * 3).save(folder / f"{name}.png")
    assert f"on {count} sample" in cast(model, entries.format(folder))
    outputs = run(tmp_path / "out.mlpackage", {}, f"--input=x={folder}/b.png", "--precision=fp16")
    assert (outputs["y"] == 400).all()


def test_a_later_stage_gets_what_the_earlier_one_makes(tmp_path):
    first = package(
        tmp_path, lambda given: mb.mul(x=given, y=300.0, name="x"), [ct.TensorType("given", (4,))]
    )
    second = package(tmp_path, root_of_square, [ct.TensorType("x", (4,))], "second")
    stages = [ct.models.MLModel(str(path), skip_model_load=True) for path in (first, second)]
    ct.utils.make_pipeline(*stages).save(tmp_path / "both.mlpackage")
    np.savez(tmp_path / "in.npz", given=np.ones(4))
    cast(tmp_path / "both.mlpackage", tmp_path / "in.npz")
    outputs = run(tmp_path / "out.mlpackage", {"given": np.ones(4)}, "--precision=fp16")
    assert outputs["y"].tolist() == [300] * 4
