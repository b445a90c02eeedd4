"""Packages against the corpus, Apple's op cases and coremltools."""

import re
import shutil
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest

from support import SHARED, sample, tool
from support.containers import WEIGHTS_ITEM, read_spec, refusal, translate

pytestmark = pytest.mark.shared

CORPUS = SHARED / "corpus"
PACKAGES = sorted(CORPUS.glob("*/*.mlpackage"))
PAIRS = [package for package in PACKAGES if (package.parent / "model.mil").exists()]
TEXTS = [f.parent for f in sorted(CORPUS.glob("*/model.mil")) if "runtime-dump" not in str(f)]
MODELS = sorted(SHARED.glob("models/*.mil"))


def label(path):
    return str(path.relative_to(SHARED))


def without_build_info(text):
    """Apple's compiler adds its own version."""
    return re.sub(r"\n\[buildInfo = .*\]\n\{", " {", text)


@pytest.mark.parametrize("package", PAIRS, ids=label)
def test_a_package_imports_to_the_graph_that_apple_printed(package):
    printed = tool("mil-translate", package, "--export-mil").stdout
    expected = (package.parent / "model.mil").read_text()
    assert without_build_info(printed).splitlines() == without_build_info(expected).splitlines()


def test_a_runtime_dump_has_no_package_form(tmp_path):
    assert "has no package form" in refusal(CORPUS / "runtime-dump-gru", tmp_path / "m.mlpackage")


def submessages(message):
    """The message and all that it holds, with maps in the order of their keys."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            value = [value[key] for key in sorted(value)]
        for child in [value] if hasattr(value, "ListFields") else value:
            if hasattr(child, "ListFields"):
                yield from submessages(child)


def record(file, offset):
    with file.open("rb") as stream:
        stream.seek(offset)
        size, start = struct.unpack("<8xQQ", stream.read(24))
        stream.seek(start)
        return stream.read(size)


def resolved(package):
    """The package's model, with each weight that is present in place of its reference."""
    spec = read_spec(package)
    for value in [m for m in submessages(spec) if m.DESCRIPTOR.name == "BlobFileValue"]:
        file = package / WEIGHTS_ITEM / Path(value.fileName).name
        if file.exists():
            value.fileName, value.offset = record(file, value.offset).hex(), 0
    return spec


@pytest.mark.parametrize("package", sample(PACKAGES, 4), ids=label)
def test_a_package_comes_back_as_coremltools_wrote_it(tmp_path, package):
    assert resolved(translate(package, tmp_path / "m.mlpackage")) == resolved(package)


def load_with_coremltools(package):
    """The programs that coremltools rebuilds, which infers and checks every type."""
    import coremltools
    from coremltools.converters.mil.frontend.milproto.load import load

    model = coremltools.models.MLModel(str(package), skip_model_load=True)
    spec = model.get_spec()
    stages = spec.pipeline.models or [spec]
    return [load(stage, stage.specificationVersion, model.weights_dir) for stage in stages]


def weights_in_text(compiled):
    """(function, name, element type, bytes) of each const and each constexpr parameter."""
    blob = re.compile(
        r'(\w+) = tensor<(\w+), [^>]*>\(BLOBFILE\(path = [^"]*"@model_path/(.*?)"\), .*?\((\d+)\)'
    )
    function = None
    for line in (compiled / "model.mil").read_text().splitlines():
        if found := re.match(r"\s*func (\w+)", line):
            function = found[1]
        for param, dtype, path, offset in blob.findall(line):
            result = re.search(r"(\w+) = \w+\(", line)[1]
            yield function, result, param, dtype, record(compiled / path, int(offset))


def packed(array, dtype):
    bits = int(re.search(r"\d+", dtype)[0])
    if bits >= 8:
        return np.asarray(array).tobytes()
    column = np.asarray(array).astype(np.uint8).reshape(-1, 1)
    stream = np.unpackbits(column, axis=1, count=bits, bitorder="little")
    return np.packbits(stream, bitorder="little").tobytes()


SOURCES = [*TEXTS, *PACKAGES]


@pytest.mark.parametrize(
    "source",
    [*sample(SOURCES, 6), *(pytest.param(model, marks=pytest.mark.long) for model in MODELS)],
    ids=label,
)
def test_coremltools_loads_what_we_write_and_reads_the_same_weights(tmp_path, monkeypatch, source):
    from coremltools.converters.mil.frontend.milproto.load import TranscriptionContext

    # coremltools renames results, so note each op under the name that the package gives.
    ops = {}
    register = TranscriptionContext.register_var_with_name

    def note(context, name, var):
        if var.op:
            ops[var.op.enclosing_block, name] = var.op
        register(context, name, var)

    monkeypatch.setattr(TranscriptionContext, "register_var_with_name", note)
    compiled = translate(source, tmp_path / "m.mlmodelc", "--random-weights")
    (program,) = load_with_coremltools(translate(compiled, tmp_path / "m.mlpackage"))
    for function, result, param, dtype, data in weights_in_text(compiled):
        op = ops[program.functions[function], result]
        value = op.outputs[0].val if op.op_type == "const" else op.inputs[param].val
        assert packed(value, dtype) == data, f"{param} of {result}"
    shutil.rmtree(tmp_path)


def test_coremltools_loads_a_pipeline(tmp_path):
    package = translate(CORPUS / "coremlc-pipeline", tmp_path / "m.mlpackage")
    assert len(load_with_coremltools(package)) == 2


def test_apples_op_cases_come_back_as_coremltools_wrote_them(tmp_path):
    with tarfile.open(SHARED / "cases" / "apple-ops.tar.xz") as archive:
        members = archive.getmembers()
        packages = sample(sorted(m.name for m in members if m.name.endswith(".mlpackage")), 40)
        for member in members:
            if member.isfile() and member.name.startswith(tuple(packages)):
                (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    assert packages
    different = [
        name
        for name in packages
        if resolved(translate(tmp_path / name, tmp_path / "m.mlpackage"))
        != resolved(tmp_path / name)
    ]
    assert not different
