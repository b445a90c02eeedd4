"""coremltools under `patch_coremltools`, and the ways to and from it."""

import subprocess
import sys

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from support import BUILD, ROOT, relative_error
from support.edits import RNG, layer, normal, opened
from support.models import op_counts

mil_mlir = pytest.importorskip("mil_mlir")

SUM = ROOT / "docs" / "examples" / "running-sum.mil"
PIXELS = RNG.integers(0, 256, (4, 6, 3), np.uint8)


@pytest.fixture
def patched():
    with mil_mlir.patch_coremltools():
        yield


def converted(body, shape, outputs=None, **options):
    program = mb.program([mb.TensorSpec(shape)], opset_version=ct.target.iOS17)(body)
    program.functions["main"].set_output_types(outputs)
    return ct.convert(program, minimum_deployment_target=ct.target.iOS17, **options)


def inverter(layout, channels):
    shape = (1, channels, 4, 6)
    return converted(
        lambda x: mb.sub(x=255.0, y=x, name="y"),
        shape,
        inputs=[ct.ImageType("x", shape, color_layout=layout)],
        outputs=[ct.ImageType("y", color_layout=layout)],
    )


def test_the_patch_reaches_older_models_and_can_be_undone():
    model, x = converted(lambda x: mb.relu(x=x, name="y"), (3,)), {"x": np.array([-1.0, 0, 2])}
    with mil_mlir.patch_coremltools(engine="reference"):
        assert model.predict(x)["y"].tolist() == [0, 0, 2]
        assert ct.utils._macos_version() >= (15, 0)
    assert not ct.utils._is_macos()
    with pytest.raises(Exception, match="only supported on macOS"):
        model.__class__(model.package_path).predict(x)


def test_arrays_follow_the_conventions(patched):
    def body(x):
        return mb.reduce_sum(x=x, name="sum"), mb.reduce_argmax(x=x, axis=1, name="best")

    model, x = converted(body, (2, 3)), np.array([[1, 2, 3], [6, 5, 4]], np.float16)
    for outputs in (model.predict({"x": x}), *model.predict([{"x": x}, {"x": x.tolist()}])):
        assert_array_equal(outputs["sum"], np.array([21], np.float32), strict=True)
        assert_array_equal(outputs["best"], np.array([2, 0], np.int32), strict=True)
    with pytest.raises(RuntimeError, match=r"has shape \[3\]; expected \[2, 3\]"):
        model.predict({"x": x[0]})


def test_images_go_in_and_out_as_pillows(patched):
    picture = Image.fromarray(PIXELS)
    color = inverter(ct.colorlayout.BGR, 3)
    result = color.predict({"x": picture})["y"]
    assert result.mode == "RGBA"
    assert_array_equal(np.asarray(result)[..., :3], 255 - PIXELS)
    with pytest.raises(RuntimeError, match="has shape"):
        color.predict({"x": picture.resize((8, 8))})
    for layout, mode in ((ct.colorlayout.GRAYSCALE, "L"), (ct.colorlayout.GRAYSCALE_FLOAT16, "F")):
        gray = picture.convert("L").convert(mode)
        result = inverter(layout, 1).predict({"x": gray})["y"]
        assert result.mode == mode
        assert_array_equal(result, 255 - np.asarray(gray))


def test_a_classifier(patched):
    labels = ct.ClassifierConfig(["cat", "dog"])
    model = converted(lambda x: mb.relu(x=x), (1, 2), classifier_config=labels)
    expected = {"classLabel": "dog", "classLabel_probs": {"cat": 0.25, "dog": 0.75}}
    assert model.predict({"x": [[0.25, 0.75]]}) == expected


def test_states_functions_and_compiled_models(patched):
    source = mil_mlir.load(SUM)
    both = source.add_function("other", source.rename({"y": "z"})).with_function("other")
    model = both.to_coremltools()
    compiled = ct.models.CompiledMLModel(model.get_compiled_model_path(), function_name="other")
    for runner in (model, compiled):
        state = runner.make_state()
        state.write_state("total", np.array([5, 5], np.float32))
        for _ in range(2):
            z = runner.predict({"x": np.array([1.0, 10])}, state=state)["z"]
        assert_array_equal(z, np.array([7, 25], np.float32), strict=True)
        assert_array_equal(state.read_state("total"), z, strict=True)
    again = ct.models.CompiledMLModel(ct.utils.compile_model(model.package_path))
    assert again.predict({"x": np.ones(2)}, again.make_state())["y"].tolist() == [1, 1]


def test_linear_quantize_activations(patched, tmp_path):
    import coremltools.optimize.coreml as cto

    first, second = normal(8, 3, 1, 1), normal(4, 8, 1, 1)

    def body(x):
        return mb.conv(x=mb.relu(x=mb.conv(x=x, weight=first)), weight=second, name="y")

    samples = [{"x": normal(1, 3, 6, 6)} for _ in range(2)]
    config = cto.OptimizationConfig(cto.OpLinearQuantizerConfig(mode="linear_symmetric"))
    model = cto.linear_quantize_activations(converted(body, (1, 3, 6, 6)), config, samples)
    model.save(str(tmp_path / "m.mlpackage"))
    assert op_counts(tmp_path / "m.mlpackage")["quantize"] >= 2
    hidden = np.maximum(np.einsum("oi,nihw->nohw", first[..., 0, 0], samples[1]["x"]), 0)
    expected = np.einsum("oi,nihw->nohw", second[..., 0, 0], hidden)
    assert 1e-3 < relative_error(model.predict(samples[1])["y"], expected) < 5e-2


def test_a_script_runs_unchanged(tmp_path):
    weight = np.eye(4, dtype=np.float32) * 2
    opened(layer(weight), tmp_path / "source").save(tmp_path / "m.mlpackage")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, coremltools as ct\n"
        "print(ct.models.MLModel(sys.argv[1]).predict({'x': [[1, -1, 2, 3]]})['y'].tolist())"
    )
    command = [sys.executable, "-m", "mil_mlir.patched", script, tmp_path / "m.mlpackage"]
    printed = subprocess.check_output(command, cwd=BUILD / "python", text=True)
    assert printed == "[[2.0, 0.0, 4.0, 6.0]]\n"


def test_an_image_takes_rows_of_pixels():
    model = mil_mlir.load(inverter(ct.colorlayout.BGR, 3), engine="reference")
    expected = 255 - PIXELS[..., ::-1].transpose(2, 0, 1)[None]
    for rows in (PIXELS, PIXELS.astype(float), np.dstack([PIXELS, PIXELS[..., 0]])):
        assert_array_equal(model.predict({"x": rows})["y"], expected)
    large = PIXELS.repeat(3, 0)
    stretched = model.predict([{"x": large}, {"x": Image.fromarray(large)}])
    assert_array_equal(stretched[0]["y"], stretched[1]["y"])
    gray = mil_mlir.load(inverter(ct.colorlayout.GRAYSCALE, 1), engine="reference")
    assert_array_equal(gray.predict({"x": PIXELS[..., 0]})["y"][0, 0], 255 - PIXELS[..., 0])


def test_text_finds_its_weights_in_a_folder(tmp_path):
    weight, x = normal(3, 4), normal(1, 4)
    model = mil_mlir.load(layer(weight).save(tmp_path))
    for text in (model.to_mil(), model.to_mlir(), "\ufeff" + model.to_mil().replace("\n", "\r\n")):
        edited = mil_mlir.from_text(text.replace("relu", "abs"), tmp_path, engine="reference")
        assert_allclose(edited.predict({"x": x})["y"], abs(x @ weight.T), rtol=1e-5)
    with pytest.raises(mil_mlir.Error, match="<text>:1:"):
        mil_mlir.from_text("program(1.3) { func }")
