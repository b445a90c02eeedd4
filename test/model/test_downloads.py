"""Models as they are downloaded: zipped, or in folders around them."""

import shutil
import zipfile

import numpy as np
import pytest

from support import ROOT, Packed, Program, run, tool
from support.containers import blobs

DEMO = ROOT / "utils" / "demo" / "attention.mlmodelc"
X = {"x": np.random.default_rng(0).normal(size=(1, 32, 64))}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def files_of(folder, prefix=""):
    files = (f for f in folder.rglob("*") if f.is_file())
    return {f"{prefix}{f.relative_to(folder)}": f.read_bytes() for f in files}


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.fixture(autouse=True)
def _nothing_is_left_behind(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").iterdir())


def assert_is_the_demo(model):
    got, expected = (run(m, X, engine="reference")["y"] for m in (model, DEMO))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("suffix", "prefix", "separator"),
    [
        (".mlpackage", "M.mlpackage/", "/"),
        (".mlpackage", "", "/"),
        (".mlmodelc", "./repo-main/models/é.mlmodelc/", "/"),
        (".mlmodelc", "M.mlmodelc/", "\\"),
        (".mil", "", "/"),
    ],
)
def test_a_zip_opens_whatever_its_name(tmp_path, suffix, prefix, separator):
    source = tmp_path / "source"
    source.mkdir()
    tool("mil-translate", DEMO, "-o", source / f"m{suffix}")
    files = files_of(source if suffix == ".mil" else source / f"m{suffix}", prefix)
    files |= {f"__MACOSX/{name}": b"fork" for name in files} | {f"{prefix}.DS_Store": b""}
    files = {name.replace("/", separator): content for name, content in files.items()}
    assert_is_the_demo(zipped(tmp_path / "download", files))


def test_a_zip_saves_as_its_model_does(tmp_path):
    archive = zipped(tmp_path / "m.zip", files_of(DEMO, "m.mlmodelc/"))
    for source, name in ((archive, "a"), (DEMO, "b")):
        tool("mil-translate", source, "-o", tmp_path / f"{name}.mlpackage")
    assert files_of(tmp_path / "a.mlpackage") == files_of(tmp_path / "b.mlpackage")
    places = tool("mil-opt", archive, "--mlir-print-debuginfo").stdout
    assert f'"{archive}/m.mlmodelc/model.mil"' in places and str(tmp_path / "tmp") not in places
    refusal = tool("mil-run", archive, "--random-inputs", f"--outputs={archive}", status=1)
    assert "part of the model" in refusal.stderr


def test_a_zip_keeps_weights_that_only_an_attribute_names(tmp_path):
    p, table = Program(), Packed("uint4", np.uint8([1, 2, 3, 4]))
    x = p.input("x", np.float16([1]))
    p.output(*p.ops("future_op", [x], attributes={"table": table}, x=x))
    archive = zipped(tmp_path / "m.zip", files_of(p.save(tmp_path / "m.mlmodelc")))
    tool("mil-translate", archive, "-o", tmp_path / "out.mlmodelc")
    assert blobs(tmp_path / "out.mlmodelc/weights/weight.bin") == [bytes([0x21, 0x43])]


def test_a_folder_around_a_model(tmp_path):
    outer = tmp_path / "M.mlmodelc"
    shutil.copytree(DEMO, outer / "M.mlmodelc")
    assert_is_the_demo(outer)
    shutil.copytree(DEMO, outer / "N.mlmodelc")
    assert "'M.mlmodelc', 'N.mlmodelc'; expected one" in tool("mil-opt", outer, status=1).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m/model.mil": "program(1.3) { ? }"}, "m.zip/m/model.mil:1:16: error"),
        ({"m/weights/weight.bin": POINTER}, "m.zip/m/weights/weight.bin': found a Git LFS"),
        ({"n/model.mil": ""}, "several models: 'm', 'n'"),
        ({"../outside": ""}, "the entry '../outside' leaves"),
    ],
)
def test_faults_are_named_within_the_zip(tmp_path, change, message):
    archive = zipped(tmp_path / "m.zip", files_of(DEMO, "m/") | change)
    output = tmp_path / "out.mlpackage"
    assert message in tool("mil-translate", archive, "-o", output, status=1).stderr


def test_a_damaged_zip(tmp_path):
    archive = zipped(tmp_path / "m.zip", files_of(DEMO), zipfile.ZIP_STORED)
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-100])
    assert "damaged or cut short" in tool("mil-opt", archive, status=1).stderr
    archive.write_bytes(whole.replace(b"softmax", b"sigmoid"))
    assert "entry 'model.mil': CRC error" in tool("mil-opt", archive, status=1).stderr
    zipped(archive, {"README": "text"})
    assert "holds no model" in tool("mil-opt", archive, status=1).stderr


def test_random_weights_stand_in_for_a_git_lfs_pointer(tmp_path):
    model = shutil.copytree(DEMO, tmp_path / "m.mlmodelc")
    (model / "weights" / "weight.bin").write_text(POINTER)
    got = run(model, X, "--random-weights")["y"]
    (model / "weights" / "weight.bin").unlink()
    np.testing.assert_array_equal(got, run(model, X, "--random-weights")["y"])
