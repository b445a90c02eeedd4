"""Writes the inputs that the fuzzers start from: seeds.py FOLDER."""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from support import BUILD, ROOT, SHARED, Packed, Program

READERS = ("text", "weights", "package", "npz", "program")
LARGEST = 8192
CONTAINER_FILES = ("Manifest.json", "model.mlmodel", "coremldata.bin", "metadata.json")


def texts() -> Iterator[bytes]:
    """Each function of the lit tests, valid or not, as a program."""
    for path in sorted(ROOT.glob("test/**/*.mil")):
        for case in path.read_bytes().split(b"// -----"):
            text = re.sub(rb"(?m)^\s*//.*\n", b"", case)
            functions = re.findall(rb"(?ms)^ *func .*?\} -> \([^)]*\);$", text)
            if len(functions) < 2:
                yield text
            else:
                yield from (b"program(1.3) {\n%s\n}" % function for function in functions)


def translate(source: Path, output: Path) -> bool:
    command = [BUILD / "bin" / "mil-translate", source, "-o", output]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def model(folder: Path) -> Path:
    """A small model with weights of several types, a state and a block."""
    x = np.ones((2, 3), np.float16)
    p = Program()
    indices, lut = Packed("uint1", np.eye(2, 3)), np.zeros((1, 1, 2, 1), np.float16)
    w = p.op("constexpr_lut_to_dense", x, indices=indices, lut=lut)
    y = p.op("add", x, x=p.op("read_state", x, input=p.state("s", x)), y=p.const(x, blob=True))
    flag = p.op("cast", True, x=p.op("reduce_sum", np.float16(0), x=p.input("x", x)), dtype="bool")
    blocks = [p.block([], lambda: [y]), p.block([], lambda: [w])]
    p.output(p.op("relu", x, x=p.ops("cond", [x], pred=flag, blocks=blocks)[0]))
    return p.save(folder / "source.mlmodelc")


def main(corpus: Path) -> None:
    def add(reader: str, data: bytes) -> None:
        if len(data) <= LARGEST:
            (corpus / reader / hashlib.sha1(data).hexdigest()).write_bytes(data)

    def add_containers(source: Path, folder: Path) -> None:
        if translate(source, folder / "m.mlpackage"):
            translate(source, folder / "m.mlmodelc")
            translate(source, folder / "m.mlir")
            add("program", (folder / "m.mlir").read_bytes())
            for name in CONTAINER_FILES:
                add("package", next(folder.glob(f"m.*/**/{name}")).read_bytes())

    for reader in READERS:
        (corpus / reader).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = model(folder)
        add("weights", (source / "weights/weight.bin").read_bytes())
        for other in (source, *SHARED.glob("corpus/coremlc-*")):
            add_containers(other, folder)
        for index, text in enumerate(texts()):
            add("text", text)
            add("program", text)
            if index % 8 == 0:
                (folder / "case.mil").write_bytes(text)
                add_containers(folder / "case.mil", folder)

    arrays = [np.eye(2, 3, dtype=">f2", order="F"), np.arange(3), np.array([True]), np.array("ab")]
    np.savez(corpus / "npz/stored.npz", *arrays)
    np.savez_compressed(corpus / "npz/compressed.npz", *arrays)
    for index, array in enumerate(arrays):
        np.save(corpus / "npz" / f"array-{index}.npy", array)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
