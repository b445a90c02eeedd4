"""What a saved model holds: its weights, its side files, and nothing of where it came from."""

import shutil
import subprocess

import numpy as np
import pytest

from support import BUILD, SHARED, Program, optimize, run, tool
from support.containers import WEIGHTS_ITEM, blobs, linear, read_spec, refusal, translate, tree

FORMATS = ["mil", "mlir", "mlmodelc", "mlpackage"]
WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4)


def row_sums(model):
    return run(model, {"x": np.ones((1, 4))}, engine="reference")["y"].tolist()


@pytest.fixture
def source(tmp_path):
    return linear(WEIGHT).save(tmp_path / "source.mlmodelc")


@pytest.mark.parametrize("extension", FORMATS)
def test_a_saved_model_outlives_its_source_and_can_move(tmp_path, source, extension):
    (tmp_path / "a").mkdir()
    translate(source, tmp_path / "a" / f"m.{extension}")
    shutil.rmtree(source)
    moved = (tmp_path / "a").rename(tmp_path / "modèle b")
    assert row_sums(moved / f"m.{extension}") == [[6, 22, 38]]


@pytest.mark.parametrize("extension", FORMATS)
def test_the_bytes_depend_on_neither_the_run_nor_the_folder(tmp_path, source, extension):
    outputs = []
    for name in ("first", "second"):
        copy = shutil.copytree(source, tmp_path / name / "in" / source.name)
        (tmp_path / name / "out").mkdir()
        translate(copy, tmp_path / name / "out" / f"m.{extension}")
        outputs.append(tree(tmp_path / name / "out"))
    assert outputs[0] == outputs[1]
    assert not any(str(tmp_path).encode() in data for data in outputs[0].values())


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("compress", ["--mil-palettize", "--mil-quantize"])
def test_passes_give_the_same_bytes_from_any_working_folder(tmp_path, extension, compress):
    rng = np.random.default_rng(0)
    p = Program()
    x = p.input("x", np.ones((1, 128), np.float16))
    for _ in range(3):
        weight, bias = (rng.standard_normal(n).astype(np.float16) for n in ((128, 128), 128))
        x = p.op("linear", x, x=x, weight=p.const(weight, blob=True))
        x = p.op("add", x, x=p.op("mul", x, x=x, y=np.float16(0.1)), y=p.const(bias, blob=True))
    p.output(x)
    name = f"m.{extension}"
    first, second = tmp_path / "first", tmp_path / "sécond one"
    first.mkdir()
    translate(p.save(tmp_path / "source.mlmodelc"), first / name)
    shutil.copytree(first, second)
    for folder, model, output in ((first, name, name), (tmp_path, second / name, second / name)):
        command = [BUILD / "bin/mil-opt", model, "--mil-optimize", compress, "-o", output]
        subprocess.run(command, cwd=folder, check=True)
    assert tree(first) == tree(second)
    assert not any(str(tmp_path).encode() in data for data in tree(second).values())
    assert "constexpr_" in tool("mil-translate", first / name, "--export-mil").stdout


@pytest.mark.parametrize("extension", FORMATS)
def test_ordinary_paths_and_text_give_the_same_result(tmp_path, source, extension):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    model = translate(source, folder / f"é 1.{extension}")
    for file in folder.rglob("*"):
        if file.suffix in (".mil", ".mlir", ".json"):
            text = file.read_bytes().replace(b"  ", b"\t").replace(b"\n", b"\r\n")
            file.write_bytes(b"\xef\xbb\xbf" + text + b"\r\n")
        file.chmod(0o555 if file.is_dir() else 0o444)
    assert row_sums(f"{model}/") == [[6, 22, 38]]
    assert row_sums(optimize(f"{model}/", tmp_path / "out.mlpackage")) == [[6, 22, 38]]


def test_coremltools_loads_a_blob_that_was_written_in_place(tmp_path, source):
    from coremltools.converters.mil.frontend.milproto.load import load

    lines = (source / "model.mil").read_text().splitlines()
    blob = lines.pop(3).split("val = ")[1].removesuffix("];")
    (source / "model.mil").write_text("\n".join(lines).replace("weight = w", f"weight = {blob}"))
    assert f"weight = {blob}" in tool("mil-translate", source, "--export-mil").stdout
    package = translate(source, tmp_path / "m.mlpackage")
    spec = read_spec(package)
    program = load(spec, spec.specificationVersion, str(package / WEIGHTS_ITEM))
    np.testing.assert_array_equal(program.functions["main"].outputs[0].op.weight.val, WEIGHT)


def test_only_weights_in_use_are_saved_and_shared_ones_once(tmp_path):
    p = linear(WEIGHT)
    p.const(np.ones(100, np.float32), "unused", blob=True)
    model = p.save(tmp_path / "m.mlmodelc")
    head, function = p.text().removesuffix("}\n").split("{\n", 1)
    other = function.replace("main", "other")
    (model / "model.mil").write_text(f"{head}{{\n{function}{other}}}\n")

    compiled = optimize(model, tmp_path / "out.mlmodelc", "--canonicalize")
    assert blobs(compiled / "weights" / "weight.bin") == [WEIGHT.tobytes()]
    package = optimize(model, tmp_path / "out.mlpackage", "--canonicalize")
    assert blobs(package / WEIGHTS_ITEM / "weight.bin") == [WEIGHT.tobytes()]


def test_new_weights_avoid_the_name_of_an_absent_file(tmp_path):
    p = linear(WEIGHT)
    p.output(p.const(WEIGHT + 1, "z", blob=True))
    model = p.save(tmp_path / "m.mlmodelc")
    (model / "weights" / "weight.bin").rename(model / "weights" / "present.bin")
    (model / "model.mil").write_text(p.text().replace("weight.bin", "present.bin", 1))

    saved = translate(model, tmp_path / "out.mlmodelc")
    assert [f.name for f in (saved / "weights").iterdir()] == ["weight-1.bin"]
    assert 'weights/weight.bin"), offset = uint64(192)' in (saved / "model.mil").read_text()


def test_side_files_survive_a_trip_through_mlir(tmp_path, source):
    compiled = translate(source, tmp_path / "compiled.mlmodelc")
    (compiled / "notes").mkdir()
    (compiled / "notes" / "all bytes").write_bytes(bytes(range(256)))
    expected = tree(compiled)
    text = translate(compiled, tmp_path / "m.mlir")
    shutil.rmtree(compiled)
    assert tree(translate(text, compiled)) == expected


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", sorted(f.parent.name for f in SHARED.glob("corpus/*/coremldata.bin"))
)
def test_apples_bundles_come_back_byte_for_byte(tmp_path, name):
    source = SHARED / "corpus" / name
    expected = {path: data for path, data in tree(source).items() if ".mlpackage" not in path}
    expected["model.mil"] = expected["model.mil"].rstrip(b"\n")
    text = translate(source, tmp_path / "m.mlir")
    assert tree(translate(text, tmp_path / "m.mlmodelc")) == expected


def test_a_cache_of_links_reads_as_the_model_does(tmp_path, source):
    compiled = translate(source, tmp_path / "compiled.mlmodelc")
    linked = tmp_path / "snapshot.mlmodelc"
    for path in tree(compiled):
        (linked / path).parent.mkdir(parents=True, exist_ok=True)
        (linked / path).symlink_to(compiled / path)
    saved = translate(linked, tmp_path / "out.mlmodelc")
    assert tree(saved) == tree(compiled)
    assert not any(f.is_symlink() for f in saved.rglob("*"))


def test_a_trailing_slash_and_a_read_only_source_change_nothing(tmp_path, source):
    expected = tree(translate(source, tmp_path / "plain.mlmodelc"))
    for path in [source, *source.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    tool("mil-translate", f"{source}/", "-o", f"{tmp_path}/out.mlmodelc/")
    assert tree(tmp_path / "out.mlmodelc") == expected
    assert (tmp_path / "out.mlmodelc" / "model.mil").stat().st_mode & 0o200


def test_a_pipe_carries_the_weights_that_a_pass_made(tmp_path, source):
    shutil.rmtree(source / "weights")
    saved = translate(source, tmp_path / "saved.mlmodelc", "--random-weights")
    text = tool("mil-translate", source, "--random-weights", "--import-mil").stdout
    piped = tmp_path / "piped.mil"
    subprocess.run([BUILD / "bin/mil-translate", "-o", piped], input=text, text=True, check=True)
    assert row_sums(piped) == row_sums(saved)


def test_an_interface_that_core_ml_cannot_pass_gets_a_warning(tmp_path):
    p = Program()
    p.output(p.op("logical_not", [True], name="y", x=p.input("x", [True])))
    done = tool("mil-translate", p.save(tmp_path / "m.mlmodelc"), "-o", tmp_path / "m.mlpackage")
    assert "warning: input 'x' is tensor<bool, [1]>, but Core ML's arrays" in done.stderr


def test_an_unknown_extension_lists_the_known_ones(tmp_path, source):
    assert ".mlmodelc, .mlpackage or .onnx" in refusal(source, tmp_path / "m.tflite")
