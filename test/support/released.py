"""The models that each release saves into test/compatibility/Inputs, and what they compute.

To add a release, run this with MIL_BUILD_DIR naming its build:

    PYTHONPATH=test python -m support.released test/compatibility/Inputs/VERSION
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .containers import linear, read_spec, translate, write_spec
from .models import save_functions
from .program import Array, Packed, Program, Type
from .tools import optimize

CONTAINERS = ("mlir", "mlmodelc", "mlpackage")
AUTHOR = "The compatibility tests"


@dataclass
class Case:
    build: Callable[[Path], Path]
    inputs: dict[str, Array]
    expected: dict[str, Array]


X = np.array([[1, -2, 3, 0.5]], np.float16)
INDICES = np.arange(16).reshape(4, 4) * 7 % 16
PALETTE = (np.arange(16, dtype=np.float16) / 8 - 1).reshape(1, 1, 16, 1)
INTEGERS = np.arange(16).reshape(4, 4) * 5 % 15 - 7
SCALES = np.array([[0.5, 0.25]] * 4, np.float16)
TOTAL = np.ones((1, 4), np.float16)
PICTURE = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2)
FIRST, SECOND = np.array([[[1, 2], [3, 4]], [[1, 0], [1, 1]]], np.float32)


def layers(folder: Path) -> Path:
    """Compressed weights, a state, a loop, a flexible batch and two functions."""
    p, rows, square = Program(), Type("fp16", [None, 4]), Type("fp16", [4, 4])
    p.set_ranges(x=[(1, 8), (4, 4)])
    x, total = p.input("x", rows), p.state("total", TOTAL)
    palettized = p.op(
        "constexpr_lut_to_dense", square, indices=Packed("uint4", INDICES), lut=PALETTE
    )
    quantized = p.op(
        "constexpr_blockwise_shift_scale", square, data=Packed("int4", INTEGERS), scale=SCALES
    )
    x = p.op("linear", rows, x=p.op("linear", rows, x=x, weight=palettized), weight=quantized)
    x = p.op("add", rows, x=x, y=p.op("read_state", TOTAL, input=total))
    p.ops("write_state", [], input=total, data=p.const(2 * TOTAL))
    carried = [p.const(0), x]
    test = p.block(carried, lambda i, _: [p.op("less", True, x=i, y=2)])
    body = p.block(carried, lambda i, v: [p.op("add", i, x=i, y=1), p.op("add", v, x=v, y=v)])
    loop = p.ops("while_loop", carried, names=["n", "y"], blocks=[test, body], loop_vars=carried)
    p.output(loop[1])
    other = Program(function="rectify")
    other.output(other.op("relu", X, name="y", x=other.input("x", X)))
    return save_functions(folder / "layers.mlmodelc", p, other)


def picture(folder: Path) -> Path:
    """A description that says more than the program."""
    p = Program("ios16")
    p.output(p.op("mul", PICTURE, name="y", x=p.input("x", PICTURE), y=np.float32(2)))
    package = translate(p.save(folder / "picture.mlmodelc"), folder / "picture.mlpackage")
    spec = read_spec(package)
    image = spec.description.input[0].type.imageType
    image.width, image.height, image.colorSpace = 2, 2, image.RGB
    spec.description.metadata.author = AUTHOR
    return write_spec(spec, package)


def pipeline(folder: Path) -> Path:
    linear(FIRST, "x", "y").save(folder / "pipeline.mlmodelc" / "model0")
    linear(SECOND, "y", "z").save(folder / "pipeline.mlmodelc" / "model1")
    return folder / "pipeline.mlmodelc"


def lowered(folder: Path) -> Path:
    """Attention of a flexible depth, whose lowering has a scale of its own."""
    p = Program()
    x = p.input("x", Type("fp16", [1, 2, None]))
    p.output(p.op("scaled_dot_product_attention", x, name="y", query=x, key=x, value=x))
    return p.save(folder / "attention.mlmodelc")


WEIGHTS = (INTEGERS * SCALES.repeat(2, axis=1)) @ PALETTE.ravel()[INDICES]
CASES = {
    "layers": Case(layers, {"x": X, "total": TOTAL}, {"y": 4 * (X @ WEIGHTS.T + TOTAL)}),
    "picture": Case(picture, {"x": PICTURE}, {"y": 2 * PICTURE}),
    "pipeline": Case(pipeline, {"x": X[:, :2]}, {"z": X[:, :2] @ FIRST.T @ SECOND.T}),
}


def save_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in CASES.items():
            source = case.build(Path(scratch))
            for extension in CONTAINERS:
                translate(source, folder / f"{name}.{extension}")
        translate(folder / "layers.mlir", folder / "layers.mil")
        flag = "--convert-mil-to-linalg=keep-for-codegen"
        optimize(lowered(Path(scratch)), folder / "lowered.mlir", flag)


if __name__ == "__main__":
    save_all(Path(sys.argv[1]))
