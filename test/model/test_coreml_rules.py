"""What a save repairs, warns of and refuses, so that Core ML takes the result."""

import numpy as np
import pytest

from support import BUILD, Program, Type, relative_error, run, tool
from support.containers import (
    flexible,
    linear,
    loader_faults,
    read_spec,
    translate,
    write_spec,
)
from support.models import op_counts

RNG = np.random.default_rng(0)
FP16, FP32 = 65552, 65568


def opt(model, *flags, status=0):
    """What mil-opt says."""
    return tool("mil-opt", model, *flags, status=status).stderr


def package_of(p, folder):
    return translate(p.save(folder / "in.mlmodelc"), folder / "in.mlpackage")


def terse_program(opset, dtype):
    """Ops that leave out every default, of each way that one is found."""

    def random(*shape):
        return RNG.uniform(0.5, 1, shape).astype(dtype)

    p = Program(opset)
    x = p.input("x", random(1, 2, 4, 4))
    indices = np.int32([0])
    p.output(
        p.op("conv", x, x=x, weight=random(2, 2, 1, 1)),
        p.op("conv_transpose", x, x=x, weight=random(2, 2, 1, 1)),
        p.op("avg_pool", x, x=x, kernel_sizes=[1, 1], pad_type="valid"),
        p.op("linear", x, x=x, weight=random(4, 4)),
        p.op("matmul", x, x=x, y=x),
        p.op("layer_norm", x, x=x),
        p.op("layer_norm", x, x=x, axes=[-1], beta=random(4)),
        p.op("batch_norm", x, x=x, mean=random(2), variance=random(2)),
        p.op("local_response_norm", x, x=x, size=1),
        p.op("rsqrt", x, x=x),
        p.op("gelu", x, x=x),
        p.op("gather", x, x=x, indices=indices),
        p.op("pad", random(1, 2, 4, 6), x=x, pad=[1, 1]),
        p.op("upsample_nearest_neighbor", random(1, 2, 8, 4), x=x, scale_factor_height=2),
        p.op("one_hot", Type("int32", (1, 2)), indices=indices, one_hot_vector_size=2),
        p.op("fill", Type("fp32", (2,)), shape=[2]),
        *p.ops("topk", [random(1, 2, 4, 1), Type("int32", (1, 2, 4, 1))], x=x),
    )
    if opset >= "ios17":
        p.output(p.op("crop_resize", random(1, 2, 1, 1), x=x, boxes=random(1, 4)))
    return p


@pytest.mark.parametrize(
    ("opset", "dtype"), [("ios15", np.float32), ("ios16", np.float16), ("ios18", np.float16)]
)
def test_a_package_has_every_default(tmp_path, opset, dtype):
    p = terse_program(opset, dtype)
    package = package_of(p, tmp_path)
    assert loader_faults(package) == []
    assert opt(package, "--mil-verify-coreml") == ""
    after = run(package, p.inputs, engine="reference")
    for name, value in run(tmp_path / "in.mlmodelc", p.inputs, engine="reference").items():
        assert after[name].dtype == value.dtype
        assert relative_error(after[name], value) < 1e-4, name


def test_text_keeps_what_its_source_left_out(tmp_path):
    source = linear(np.eye(4, dtype=np.float32)).save(tmp_path / "in.mlmodelc")
    said = opt(source, "-o", tmp_path / "out.mlmodelc")
    assert "warning: linear 'y': the default 'bias' is not written" in said
    assert "bias" not in (tmp_path / "out.mlmodelc/model.mil").read_text()


@pytest.mark.parametrize("extension", ["mil", "mlir", "mlmodelc", "mlpackage"])
def test_a_fault_of_the_source_is_a_warning(tmp_path, extension):
    p = Program()
    p.output(p.op("read_state", np.float32([0]), input=p.state("sum", np.float32([0]))))
    said = opt(p.save(tmp_path / "in.mlmodelc"), "-o", tmp_path / f"out.{extension}")
    assert "warning: state 'sum' is fp32" in said


def test_a_fault_that_a_pass_adds_is_refused(tmp_path):
    source = linear(np.eye(4, dtype=np.float32)).save(tmp_path / "in.mlmodelc")
    flags = [f"--load-pass-plugin={BUILD}/lib/libmil-planted-faults.so", "--test-add-rank-6"]
    said = opt(source, *flags, "-o", tmp_path / "out.mlpackage", status=1)
    assert "has rank 6; Core ML allows at most 5" in said
    assert not list(tmp_path.glob("out*"))
    assert "warning" in opt(source, *flags, "-o", tmp_path / "out.mlir")


def test_a_select_keeps_a_shape_that_coremltools_can_tell(tmp_path):
    p = Program()
    p.function_attributes = flexible(a=([1], [[1, 3]]))
    a, x = p.input("a", np.float32([-0.0]), [None]), p.input("x", np.float32([1, -1, 1]))
    positive = p.op("greater", Type("bool", (3,)), x=x, y=0.0)
    p.output(p.op("select", x, name="y", cond=positive, a=a, b=2.0))
    fixed = tmp_path / "out.mlpackage"
    opt(package_of(p, tmp_path), "--mil-fix-shapes", "-o", fixed)
    assert loader_faults(fixed) == []
    assert run(fixed, p.inputs, engine="reference")["y"].tobytes() == (
        np.float32([-0.0, 2, -0.0]).tobytes()
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("flag", ["--mil-fold-transposes", "--mil-fold-extents"])
def test_extents_are_picked_in_a_form_that_the_version_has(tmp_path, flag, dtype):
    """With fp16 features, a program of ios15 is read as ios16, whose gather takes more."""
    data = RNG.normal(size=(2, 3, 4)).astype(dtype)
    p = Program("ios15")
    p.function_attributes = flexible(x=([2, 3, 4], [[1, 9]] * 3))
    x = p.input("x", data, [None] * 3)
    turned = Type(x.type.dtype, (None,) * 3)
    moved = p.op("transpose", turned, x=x, perm=np.int32([2, 0, 1]))
    moved = p.op("relu", turned, x=moved)
    extents = p.op("shape", np.int32([4, 2, 3]), x=moved)
    bounds = {"begin": np.int32([0]), "size": np.int32([1])}
    first = p.op("slice_by_size", np.int32([4]), name="first", x=extents, **bounds)
    p.output(p.op("transpose", turned, name="y", x=moved, perm=np.int32([1, 2, 0])), first)
    saved = tmp_path / "out.mlpackage"
    assert "[opset" not in opt(package_of(p, tmp_path), flag, "-o", saved)
    assert ("gather" in op_counts(saved)) == (dtype == np.float32)
    assert loader_faults(saved) == []
    results = run(saved, p.inputs, engine="reference")
    assert results["first"].tolist() == [4]
    np.testing.assert_array_equal(results["y"], np.maximum(data, 0))


def test_several_functions_raise_the_opset(tmp_path):
    p = Program("ios16")
    p.function_attributes = flexible(x=[[1, 8], [2, 8]])
    x = p.input("x", Type("fp32", (None, 8)))
    p.output(p.op("linear", x, x=x, weight=p.const(np.eye(8, dtype=np.float32), blob=True)))
    flags = ["--mil-palettize=bits=2 min-size=1", "--mil-fix-shapes=x=1x8,2x8"]
    said = opt(package_of(p, tmp_path), *flags, "-o", tmp_path / "out.mlpackage")
    assert "the opset rises from ios16 to ios18" in said
    assert loader_faults(tmp_path / "out.mlpackage") == []


def test_a_shape_that_empties_an_output_gets_a_warning(tmp_path):
    p = Program()
    p.function_attributes = flexible(x=([1], [[1, 9]]))
    x = p.input("x", Type("fp32", (None,)))
    p.output(p.op("slice_by_index", x, name="rest", x=x, begin=[1], end=[0], end_mask=[True]))
    source, out = package_of(p, tmp_path), tmp_path / "out.mlpackage"
    assert "with x=1, 'rest' (tensor<fp32, [0]>) is empty" in opt(
        source, "--mil-fix-shapes", "-o", out
    )
    assert "warning" not in opt(source, "--mil-fix-shapes=x=2", "-o", out)


@pytest.fixture
def described(tmp_path):
    """A package with an image and an optional input."""
    p = Program("ios17")
    image, gain = p.input("image", Type("fp32", (1, 3, 2, 2))), p.input("gain", [1.0])
    scale = p.op("mul", gain, name="scale", x=gain, y=p.const([2.0], "two"))
    p.output(p.op("mul", image, name="y", x=image, y=scale))
    package = package_of(p, tmp_path)
    spec = read_spec(package)
    features = {feature.name: feature.type for feature in spec.description.input}
    picture = features["image"].imageType
    picture.width, picture.height, picture.colorSpace = 2, 2, 20
    features["gain"].isOptional = True
    spec.description.metadata.author = "Ada"
    return write_spec(spec, package)


def test_an_extract_keeps_one_input_required(tmp_path, described):
    out = tmp_path / "out.mlpackage"
    said = opt(described, "--mil-extract=outputs=scale", "-o", out)
    assert "'gain' was optional and becomes required" in said
    assert [f.type.isOptional for f in read_spec(out).description.input] == [False]


def test_an_extract_with_no_input_is_ios18(tmp_path, described):
    out = tmp_path / "out.mlpackage"
    opt(described, "--mil-extract=outputs=two", "-o", out)
    spec = read_spec(out)
    assert (spec.specificationVersion, spec.mlProgram.functions["main"].opset) == (9, "CoreML8")


def test_text_says_what_it_drops(tmp_path, described):
    said = opt(described, "-o", tmp_path / "out.mil")
    for fact in ("that 'image' is an image", "that 'gain' is optional", "the model's author"):
        assert fact in said
    for extension in ("mlir", "mlmodelc", "mlpackage"):
        assert opt(described, "-o", tmp_path / f"out.{extension}") == ""


def test_a_description_is_checked(described):
    spec = read_spec(described)
    gain = next(f.type.multiArrayType for f in spec.description.input if f.name == "gain")
    gain.intDefaultValue = 1
    spec.description.output[0].type.isOptional = True
    said = opt(write_spec(spec, described), "--mil-verify-coreml", status=1)
    assert "the default value of input 'gain' is not of its element type" in said
    assert "output 'y' is optional" in said


@pytest.mark.parametrize("extension", ["mil", "mlpackage"])
def test_absent_weights_get_a_warning(tmp_path, extension):
    source = linear(np.eye(4, dtype=np.float32)).save(tmp_path / "in.mlmodelc")
    (source / "weights/weight.bin").unlink()
    out = tmp_path / f"out.{extension}"
    assert "the weight file 'weights/weight.bin' is absent" in opt(source, "-o", out)
    assert tool("mil-translate", source, "--random-weights", "-o", out).stderr == ""


@pytest.fixture
def pipeline(tmp_path):
    """The first stage computes fp32, and is described as giving the fp16 that the second takes."""
    for index, (x, y, dtype) in enumerate([("x", "h", "fp32"), ("h", "y", "fp16")]):
        p = Program("ios17")
        p.function_attributes = flexible(**{x: ([2], [[2, 8]])})
        value = p.input(x, Type(dtype, (None,)))
        p.output(p.op("relu", value, name=y, x=value))
        p.save(tmp_path / f"in.mlmodelc/model{index}")
    package = translate(tmp_path / "in.mlmodelc", tmp_path / "in.mlpackage")
    assert "'h' of stage 1 does not fit" in opt(package, "--mil-verify-coreml", status=1)
    spec = read_spec(package)
    first, second = (stage.description for stage in spec.pipeline.models)
    first.output[0].type.CopyFrom(second.input[0].type)
    return write_spec(spec, package)


def test_a_copy_of_a_pipeline_keeps_its_stages_joined(tmp_path, pipeline):
    assert read_spec(translate(pipeline, tmp_path / "out.mlpackage")) == read_spec(pipeline)


def test_a_shape_reaches_every_stage(tmp_path, pipeline):
    out = tmp_path / "out.mlpackage"
    assert "warning" not in opt(pipeline, "--mil-fix-shapes=x=4", "--mil-verify-coreml", "-o", out)
    spec = read_spec(out)
    arrays = [f.type.multiArrayType for m in spec.pipeline.models for f in m.description.input]
    assert [(a.shape, a.dataType, a.HasField("shapeRange")) for a in arrays] == [
        ([4], FP32, False),
        ([4], FP16, False),
    ]
    assert "expected one of h, x" in opt(pipeline, "--mil-fix-shapes=z=4", "-o", out, status=1)
    assert "one shape for each" in opt(pipeline, "--mil-fix-shapes=x=2,4", "-o", out, status=1)


def test_passes_say_that_a_pipeline_has_no_program(tmp_path, pipeline):
    spec = read_spec(pipeline)
    for stage in spec.pipeline.models:
        stage.identity.SetInParent()
    write_spec(spec, pipeline)
    message = "no stage of the pipeline is an ML program"
    assert message in opt(pipeline, "--mil-lint-ane", status=1)
    assert message in opt(pipeline, "--mil-optimize", "-o", tmp_path / "out.mlpackage")
