"""Output appears whole or not at all."""

import itertools
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support import BUILD, ROOT, Program, run, tool
from support.containers import linear, refusal, translate, tree

FORMATS = ["mil", "mlir", "mlmodelc", "mlpackage"]
TRANSLATE = BUILD / "bin" / "mil-translate"


def model_of(value, folder, rows=64):
    return linear(np.full((rows, 256), value, np.float32)).save(folder / f"{value}.mlmodelc")


def value_in(model):
    return run(model, {"x": np.ones((1, 256))}, engine="reference")["y"][0, 0] / 256


def limited(file_size, *command):
    """Runs a command whose larger writes fail, as they do on a full disk."""
    return subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size)),
        capture_output=True,
        text=True,
        check=False,
    )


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
    # The first limit stops the weights; the second lets small ones pass and stops the program.
    for limit, rows in ((20_000, 64), (1_200, 1)):
        source = model_of(2, tmp_path, rows)
        text = (source / "model.mil").read_text()
        (source / "model.mil").write_text(text.replace("main", "f" * 2_000))
        done = limited(limit, TRANSLATE, source, "-o", target)
        assert (done.returncode, "File too large" in done.stderr) == (1, True)
        assert tree(out) == before
        assert not list(out.glob(".*"))


@pytest.fixture(scope="module")
def killer(tmp_path_factory):
    """A library that kills its process just before the Nth rename."""
    compiler = os.environ.get("CC") or shutil.which("clang-22") or shutil.which("cc")
    library = tmp_path_factory.mktemp("killer") / "killer.so"
    source = ROOT / "test" / "model" / "Inputs" / "kill-at-rename.c"
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.mark.parametrize("extension", FORMATS)
def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(tmp_path, out, killer, extension):
    # Text and weights of different saves do not fit each other, as their sizes differ.
    old, new = model_of(1, tmp_path, rows=4), model_of(2, tmp_path, rows=8)
    target = out / f"m.{extension}"
    seen = []
    for step in range(1, 10):
        translate(old, target)
        left = {file.name for file in out.iterdir()} - {target.name, f"{target.name}.weights.bin"}
        assert not left, "a save clears what a killed one left"
        environment = {"LD_PRELOAD": str(killer), "KILL_AT_RENAME": str(step)}
        done = subprocess.run([TRANSLATE, new, "-o", target], env=environment, check=False)
        seen.append(value_in(target))
        if done.returncode == 0:
            break
        assert done.returncode == -signal.SIGKILL
    assert (seen[0], seen[-1], seen) == (1, 2, sorted(seen))


@pytest.mark.parametrize("extension", ["mil", "mlmodelc"])
def test_saves_that_race_leave_one_whole_model(tmp_path, out, killer, extension):
    sources = [model_of(value, tmp_path, rows=4 * value) for value in (1, 2, 3)]
    target = translate(sources[0], out / f"m.{extension}")
    names = set(out.iterdir())
    slowly = {"LD_PRELOAD": str(killer), "KILL_AT_RENAME": "0", "SLOW_RENAMES": "1"}
    saves = [subprocess.Popen([TRANSLATE, source, "-o", target], env=slowly) for source in sources]
    assert [save.wait() for save in saves] == [0, 0, 0]
    assert value_in(target) in (1, 2, 3)
    assert set(out.iterdir()) == names


@pytest.mark.parametrize("extension", FORMATS)
def test_a_folder_that_is_not_a_model_is_never_replaced(tmp_path, out, extension):
    target = out / f"m.{extension}"
    target.mkdir()
    (target / "thesis.txt").write_text("the only copy")
    assert "will not replace" in refusal(model_of(1, tmp_path), target)
    assert tree(out) == {f"m.{extension}/thesis.txt": b"the only copy"}


@pytest.mark.parametrize("extension", ["mlmodelc", "mlpackage"])
@pytest.mark.parametrize("name", ["Manifest.json", "model.mil", "coremldata.bin"])
def test_the_name_of_a_file_does_not_make_a_folder_a_model(tmp_path, out, extension, name):
    target = out / f"m.{extension}"
    target.mkdir()
    (target / name).write_text('{"name": "my web app"}')
    assert "will not replace" in refusal(model_of(1, tmp_path), target)
    assert tree(target) == {name: b'{"name": "my web app"}'}


def test_saving_in_place_keeps_the_files_beside_the_program(tmp_path, out):
    source = model_of(1, tmp_path)
    package, compiled = (translate(source, out / name) for name in ("m.mlpackage", "m.mlmodelc"))
    for model in (package, compiled):
        (model / "notes.txt").write_text("the only copy")
    before = tree(out)
    assert "holds other files" in refusal(package, package)
    translate(f"{compiled}/.", compiled)
    assert tree(out) == before


def test_weights_that_cannot_be_reached_are_not_taken_for_absent(tmp_path, out):
    source = model_of(1, tmp_path)
    # Unlike a lack of permission, a loop of links stops root too.
    shutil.rmtree(source / "weights")
    (source / "weights").symlink_to("weights")
    assert "weight.bin" in refusal(source, out / "m.mlmodelc")


def test_renamed_text_keeps_its_weights(tmp_path, out):
    target = translate(model_of(1, tmp_path), out / "m.mil")
    renamed = target.rename(out / "old.mil")
    before = tree(out)
    assert "will not replace 'm.mil.weights.bin'" in refusal(renamed, target)
    assert tree(out) == before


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


def split_command(value, folder, target):
    """Splits a model of two layers, of which the second is the larger."""
    p = Program()
    x = p.input("x", np.ones((1, 32), np.float32))
    for rows in (32, 256):
        weight = p.const(np.full((rows, 32), value, np.float32), blob=True)
        x = p.op("linear", np.empty((1, rows), np.float32), name=f"y{rows}", x=x, weight=weight)
    p.output(x)
    model = p.save(folder / f"{value}.mlmodelc")
    return [BUILD / "bin" / "mil-opt", model, "--split-parts=2", "-o", target]


def visible(folder):
    hidden = (".", "mil-replaced-")
    return {name: data for name, data in tree(folder).items() if not name.startswith(hidden)}


@pytest.mark.parametrize("extension", ["mil", "mlmodelc"])
def test_a_full_disk_leaves_all_the_old_parts(tmp_path, out, extension):
    subprocess.run(split_command(1, tmp_path, out / f"m.{extension}"), check=True)
    before = tree(out)
    done = limited(20_000, *split_command(2, tmp_path, out / f"m.{extension}"))
    assert (done.returncode, "part2" in done.stderr, done.stdout) == (1, True, "")
    assert tree(out) == before


@pytest.mark.parametrize("extension", ["mil", "mlpackage"])
@pytest.mark.parametrize("killed", [True, False])
def test_old_and_new_parts_never_meet(tmp_path, out, killer, extension, killed):
    target = out / f"m.{extension}"
    command = split_command(2, tmp_path, target)
    subprocess.run(command, check=True)
    new = tree(out)
    subprocess.run(split_command(1, tmp_path, target), check=True)
    old = tree(shutil.copytree(out, tmp_path / "old"))
    for step in itertools.count(1):
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "old", out)
        environment = {"LD_PRELOAD": str(killer), "KILL_AT_RENAME": str(step)}
        environment |= {} if killed else {"FAIL_INSTEAD": "1"}
        status = subprocess.run(command, env=environment, check=False).returncode
        if status == 0:
            break
        assert status == (-signal.SIGKILL if killed else 1)
        left = visible(out)
        assert left.items() <= old.items() or left.items() <= new.items()
        assert left == old or (killed and not (out / f"m.part1.{extension}").exists())
        kept = [data for name, data in tree(out).items() if not name.startswith(".")]
        assert all(data in kept for data in old.values())
    assert step > 4
    assert tree(out) == new


def test_a_file_system_that_cannot_exchange_loses_nothing(tmp_path, out, killer):
    target = translate(model_of(1, tmp_path), out / "m.mlmodelc")
    command = [TRANSLATE, model_of(2, tmp_path), "-o", target]
    environment = {"LD_PRELOAD": str(killer), "NO_EXCHANGE": "1"}
    subprocess.run(command, env=environment | {"KILL_AT_RENAME": "0"}, check=True)
    assert (value_in(target), list(out.iterdir())) == (2, [target])
    subprocess.run(command, env=environment | {"KILL_AT_RENAME": "2"}, check=False)
    assert [value_in(old) for old in out.glob("mil-replaced-*/m.mlmodelc")] == [2]


@pytest.mark.parametrize("flag", ["--outputs", "--report"])
def test_what_mil_run_writes_appears_whole_or_not_at_all(tmp_path, out, killer, flag):
    (out / "result").write_text("the last result")
    command = [BUILD / "bin" / "mil-run", model_of(1, tmp_path), f"{flag}={out / 'result'}"]
    command += ["--random-inputs", "--engine=reference"]
    done = limited(8, *command)
    assert (done.returncode, "File too large" in done.stderr) == (1, True)
    assert tree(out) == {"result": b"the last result"}
    environment = {"LD_PRELOAD": str(killer), "KILL_AT_RENAME": "1"}
    assert subprocess.run(command, env=environment, check=False).returncode == -signal.SIGKILL
    assert (out / "result").read_text() == "the last result"


@pytest.mark.parametrize("extension", FORMATS)
def test_mil_run_replaces_no_file_of_a_model(tmp_path, out, extension):
    source = model_of(1, tmp_path)
    model = translate(source, out / f"m.{extension}")
    before = tree(out)
    flags = itertools.cycle(["--outputs", "--report", "--trace"])
    for name, flag in zip(before, flags, strict=False):
        done = tool("mil-run", model, "--random-inputs", f"{flag}={out / name}", status=1)
        assert "which is part of the model" in done.stderr
    (tmp_path / "link").symlink_to(out / min(before))
    flags = ["--random-inputs", f"--compare={model}", f"--html={tmp_path / 'link'}"]
    assert "which is part of the model" in tool("mil-run", source, *flags, status=1).stderr
    assert tree(out) == before


def test_of_what_mil_run_reads_only_outputs_replace_inputs(tmp_path, out):
    arrays = out / "in.npz"
    np.savez(arrays, x=np.ones((1, 256)))
    command = ["mil-run", model_of(1, tmp_path), f"--inputs={arrays}", "--engine=reference"]
    for flags in (
        [f"--report={arrays}"],
        [f"--expect={arrays}", f"--outputs={arrays}"],
        [f"--outputs={out}/new", f"--report={out}/./new"],
    ):
        assert "would replace" in tool(*command, *flags, status=1).stderr
    tool(*command, f"--outputs={arrays}")
    assert np.load(arrays)["y"][0, 0] == 256
