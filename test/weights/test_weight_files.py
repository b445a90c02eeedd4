"""What the tools say of a model whose weight file is damaged, or lies in an unusual place."""

import os
import subprocess

import numpy as np
import pytest

from support import BUILD, Program, tool


@pytest.fixture
def model(tmp_path):
    w = np.arange(100, dtype=np.float16)
    p = Program()
    p.output(p.op("add", w, name="y", x=p.input("x", w), y=p.const(w, name="w", blob=True)))
    return p.save(tmp_path / "my modèl.mlmodelc")


def refusal(model):
    """The message with which saving fails. It leaves nothing behind."""
    before = set(model.parent.iterdir())
    message = tool("mil-translate", model, "-o", model.parent / "out.mlmodelc", status=1).stderr
    assert set(model.parent.iterdir()) == before
    assert "model.mil:4:" in message
    return message


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"", "is truncated"),
        (lambda data: data[:100], "the file ends at byte 100"),
        (lambda data: data[:-1], "the file ends at byte 327"),
        (lambda data: data[:64] + bytes(len(data)), "no record starts here"),
        (lambda data: data[:68] + b"\2" + data[69:], "the record holds fp32; expected fp16"),
        (lambda data: data[:72] + b"\2" + data[73:], "the record holds 2 bytes; expected 200"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
)
def test_damaged_file(damage, message, model):
    weights = model / "weights/weight.bin"
    weights.write_bytes(damage(weights.read_bytes()))
    assert message in refusal(model)


@pytest.mark.parametrize("folder", ["@model_path/..", "{parent}"])
def test_path_that_leaves_the_model(folder, model):
    (model / "weights/weight.bin").rename(model.parent / "weight.bin")
    text = model / "model.mil"
    outside = folder.format(parent=model.parent)
    text.write_text(text.read_text().replace("@model_path/weights", outside))
    assert "leaves the model's folder" in refusal(model)


def test_link_to_another_kind_of_file(model):
    (model.parent / "notes.txt").write_text("private " * 100)
    (model / "weights/weight.bin").unlink()
    (model / "weights/weight.bin").symlink_to(model.parent / "notes.txt")
    message = refusal(model)
    assert "is not a weight file" in message
    assert "private" not in message


def test_read_only_folder_of_links_with_a_trailing_slash(model, tmp_path):
    weights = (model / "weights/weight.bin").read_bytes()
    for index, name in enumerate(["model.mil", "weights/weight.bin"]):
        (model / name).symlink_to((model / name).rename(tmp_path / f"blob{index}"))
    # Root writes anywhere, unless it gives that up.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    commands = [
        ["touch", model / "new"],
        [BUILD / "bin/mil-translate", f"{model}/", "-o", tmp_path / "out.mlmodelc"],
        [BUILD / "bin/mil-opt", model, "--mil-optimize", "-o", tmp_path / "out.mlpackage"],
        [BUILD / "bin/mil-run", model, "--random-inputs"],
    ]
    for folder in (model, model / "weights"):
        folder.chmod(0o555)
    try:
        done = [subprocess.run(as_user + c, capture_output=True, check=False) for c in commands]
    finally:
        for folder in (model, model / "weights"):
            folder.chmod(0o755)
    assert [run.returncode for run in done] == [1, 0, 0, 0], done
    assert (tmp_path / "out.mlmodelc/weights/weight.bin").read_bytes() == weights
