"""The compressing methods of `Model`, and `compare` on many samples."""

import numpy as np
import pytest

from support import optimize, relative_error
from support.calibration import Network
from support.models import weight_file_size

mil_mlir = pytest.importorskip("mil_mlir")

UNSEEN = [Network.sample(seed) for seed in (98, 99)]


@pytest.fixture
def model(tmp_path):
    return mil_mlir.load(Network(output="logits").save(tmp_path)[0])


def samples():
    return map(Network.sample, range(8))


def test_arrays_calibrate_as_files_do(tmp_path, model):
    flag = f"--mil-quantize=bits=4 block-size=32 exclude=quiet inputs={tmp_path / 'samples'}"
    tool = mil_mlir.load(optimize(tmp_path / "model.mlmodelc", tmp_path / "o.mlmodelc", flag))
    folder = (tmp_path / "samples").rename(tmp_path / "my samples, all")
    for given in (samples(), folder):
        ours = model.quantize(given, bits=4, block_size=32, exclude="quiet")
        assert np.array_equal(ours.predict(UNSEEN[0])["logits"], tool.predict(UNSEEN[0])["logits"])
    with pytest.raises(ValueError, match="no samples"):
        model.palettize([])


@pytest.mark.parametrize("name", ["file", "allow_pickle"])
def test_an_input_may_have_the_name_of_a_parameter_of_savez(model, name):
    small = model.rename({"x": name}).quantize({name: sample["x"]} for sample in samples())
    expected = model.quantize(samples()).predict(UNSEEN[0])["logits"]
    assert np.array_equal(small.predict({name: UNSEEN[0]["x"]})["logits"], expected)


def test_compare_shows_what_calibration_gains(tmp_path, model):
    small = model.palettize(samples(), bits=4)
    plain, found = (model.compare(m, UNSEEN) for m in (model.palettize(bits=4), small))
    got = [outputs["logits"] for outputs in small.predict(UNSEEN)]
    error = relative_error(got, [Network().expected(sample["x"]) for sample in UNSEEN])
    assert found.outputs[0].relative_error == pytest.approx(error, rel=1e-3)
    assert 0 < found.outputs[0].kl < plain.outputs[0].kl / 4
    assert found.samples == 2 and found.values == []
    assert model.compare(small, UNSEEN, html=tmp_path / "p.html").values
    assert "PSNR" in (tmp_path / "p.html").read_text()


def test_compress_gives_a_recipe_to_edit(tmp_path, model):
    small = model.compress(samples(), max_bytes=16_000, forms="ane", html=tmp_path / "p.html")
    small.save(tmp_path / "small.mlmodelc")
    found = small.compression
    assert weight_file_size(tmp_path / "small.mlmodelc") <= found.bytes <= 16_000
    assert found.outputs[0].kl > 0 and (tmp_path / "p.html").exists() and model.compression is None
    found.recipe["weights"][0] = {"name": "loud", "form": "dense"}
    assert model.compress(recipe=found.recipe).compression.bytes > 128 * 64 * 4


def test_activations(model):
    rounded = model.quantize_activations(samples(), ops="linear")
    assert rounded.statistics().functions[0].ops["quantize"] == 4
    assert 0 < model.compare(rounded, UNSEEN).outputs[0].relative_error < 0.1
