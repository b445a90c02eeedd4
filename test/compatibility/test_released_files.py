"""What a release saved opens, whole, and computes what it did."""

from pathlib import Path

import numpy as np
import pytest

from support import run, tool
from support.containers import WEIGHTS_ITEM, blobs, read_spec, translate
from support.released import AUTHOR, CASES, CONTAINERS

RELEASES = sorted((Path(__file__).parent / "Inputs").iterdir())
FILES = [f"{name}.{extension}" for name in CASES for extension in CONTAINERS]

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def contents(package):
    description = read_spec(package).description
    # A compiled model always has metadata, if only empty.
    description.metadata.SetInParent()
    files = (package / WEIGHTS_ITEM).iterdir()
    return description, {blob for file in files for blob in blobs(file)}


@pytest.mark.parametrize("file", [*FILES, "layers.mil"])
def test_it_runs(release, file, engine):
    case = CASES[Path(file).stem]
    outputs = run(release / file, case.inputs, engine=engine)
    for name, expected in case.expected.items():
        np.testing.assert_allclose(outputs[name], expected, rtol=1e-3)


@pytest.mark.parametrize("file", FILES)
def test_it_keeps_its_description_and_weights(release, file, tmp_path):
    old = (release / file).with_suffix(".mlpackage")
    new = translate(release / file, tmp_path / "m.mlpackage")
    assert contents(new) == contents(old)


def test_the_descriptions_say_more_than_the_programs(release):
    picture = read_spec(release / "picture.mlpackage").description
    assert (picture.metadata.author, picture.input[0].type.imageType.width) == (AUTHOR, 2)
    main, rectify = read_spec(release / "layers.mlpackage").description.functions
    assert main.input[0].type.multiArrayType.shapeRange.sizeRanges[0].upperBound == 8
    assert rectify.name == "rectify"


def test_lowered_attention_keeps_its_scale(release):
    text = tool("mil-opt", release / "lowered.mlir").stdout
    (line,) = (line for line in text.splitlines() if "attention" in line)
    assert "mil.fused_attention" in line
    assert "{scale = 1.0" in line
