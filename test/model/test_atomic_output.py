"""Output appears whole or not at all."""

import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support import BUILD, ROOT, run
from support.containers import linear, refusal, translate, tree

FORMATS = ["mil", "mlir", "mlmodelc", "mlpackage"]
TRANSLATE = BUILD / "bin" / "mil-translate"


def model_of(value, folder, rows=64):
    return linear(np.full((rows, 256), value, np.float32)).save(folder / f"{value}.mlmodelc")


def value_in(model):
    return run(model, {"x": np.ones((1, 256))}, engine="reference")["y"][0, 0] / 256


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("extension", FORMATS)
def test_the_output_may_be_the_input(tmp_path, out, extension):
    model = translate(model_of(3, tmp_path), out / f"m.{extension}")
    names = set(tree(out))
    translate(model, model)
    assert value_in(model) == 3
    assert set(tree(out)) == names
    assert not list(out.glob(".*"))


@pytest.mark.parametrize("extension", FORMATS)
def test_a_full_disk_leaves_the_old_model(tmp_path, out, extension):
    target = translate(model_of(1, tmp_path), out / f"m.{extension}")
    before = tree(out)
    # A limit on the size of files fails a write as a full disk does. The first
    # stops the weights; the second lets small ones pass and stops the program.
    for limit, rows in ((20_000, 64), (1_200, 1)):
        source = model_of(2, tmp_path, rows)
        text = (source / "model.mil").read_text()
        (source / "model.mil").write_text(text.replace("main", "f" * 2_000))
        done = subprocess.run(
            [TRANSLATE, source, "-o", target],
            preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode, "File too large" in done.stderr) == (1, True)
        assert tree(out) == before
        assert not list(out.glob(".*"))


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    """A library that kills its process just before the Nth rename."""
    compiler = shutil.which("clang-22") or shutil.which("cc")
    library = tmp_path_factory.mktemp("killer") / "killer.so"
    source = ROOT / "test" / "model" / "Inputs" / "kill-at-rename.c"
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.mark.parametrize("extension", ["mil", "mlmodelc"])
def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(tmp_path, out, killer, extension):
    # Text and weights of different saves do not fit each other, as their sizes differ.
    old, new = model_of(1, tmp_path, rows=4), model_of(2, tmp_path, rows=8)
    target = out / f"m.{extension}"
    seen = []
    for step in range(1, 10):
        translate(old, target)
        assert not list(out.glob(".*")), "a save clears what a killed one left"
        environment = {"LD_PRELOAD": str(killer), "KILL_AT_RENAME": str(step)}
        done = subprocess.run([TRANSLATE, new, "-o", target], env=environment, check=False)
        seen.append(value_in(target))
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL
    assert (seen[0], seen[-1], seen) == (1, 2, sorted(seen))


def test_saves_that_race_leave_one_whole_model(tmp_path, out):
    sources = [model_of(value, tmp_path, rows=2048) for value in (1, 2, 3)]
    target = translate(sources[0], out / "m.mlmodelc")
    saves = [subprocess.Popen([TRANSLATE, source, "-o", target]) for source in sources]
    assert [save.wait() for save in saves] == [0, 0, 0]
    assert value_in(target) in (1, 2, 3)
    assert list(out.iterdir()) == [target]


@pytest.mark.parametrize("extension", FORMATS)
def test_a_folder_that_is_not_a_model_is_never_replaced(tmp_path, out, extension):
    target = out / f"m.{extension}"
    target.mkdir()
    (target / "thesis.txt").write_text("the only copy")
    assert "will not replace" in refusal(model_of(1, tmp_path), target)
    assert tree(out) == {f"m.{extension}/thesis.txt": b"the only copy"}


def test_a_damaged_weight_file_leaves_no_output(tmp_path, out):
    source = model_of(1, tmp_path)
    weights = source / "weights" / "weight.bin"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "const 'w'" in refusal(source, out / "m.mlpackage")
    assert not list(out.iterdir())


def test_empty_input_does_not_replace_a_model(tmp_path):
    target = model_of(1, tmp_path)
    (tmp_path / "empty.mlir").touch()
    assert "no functions" in refusal(tmp_path / "empty.mlir", target)
    assert value_in(target) == 1
