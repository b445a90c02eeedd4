"""Writes the inputs that the fuzzers start from: seeds.py FOLDER."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from support import ROOT, Packed, Program, tool


def texts() -> Iterator[bytes]:
    """Each program of the lit tests, valid or not."""
    for path in sorted(ROOT.glob("test/**/*.mil")):
        for case in path.read_bytes().split(b"// -----"):
            yield re.sub(rb"(?m)^\s*//.*\n", b"", case)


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
    for reader in ("text", "weights", "package", "npz"):
        (corpus / reader).mkdir(parents=True, exist_ok=True)
    for index, text in enumerate(texts()):
        (corpus / "text" / f"seed-{index}").write_bytes(text)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = model(folder)
        shutil.copy(source / "weights/weight.bin", corpus / "weights")
        tool("mil-translate", source, "-o", folder / "m.mlpackage")
        tool("mil-translate", folder / "m.mlpackage", "-o", folder / "m.mlmodelc")
        shutil.copy(folder / "m.mlpackage/Manifest.json", corpus / "package")
        shutil.copy(folder / "m.mlpackage/Data/com.apple.CoreML/model.mlmodel", corpus / "package")
        shutil.copy(folder / "m.mlmodelc/coremldata.bin", corpus / "package")

    arrays = [np.eye(2, 3, dtype=">f2", order="F"), np.arange(3), np.array([True]), np.array("ab")]
    np.savez(corpus / "npz/stored.npz", *arrays)
    np.savez_compressed(corpus / "npz/compressed.npz", *arrays)
    for index, array in enumerate(arrays):
        np.save(corpus / "npz" / f"array-{index}.npy", array)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
