"""Writes network.mlmodelc, the cookbook's model: PYTHONPATH=test python utils/demo/make_network.py

It is a small image classifier with seeded weights, spelled as an export from PyTorch is.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support import Program, Type, Value

SIDE, PATCH, WIDTH, HIDDEN, CLASSES = 224, 16, 8, 32, 10


def weights() -> dict[str, NDArray[np.float16]]:
    rng = np.random.default_rng(0)
    shapes = {
        "stem": (WIDTH, 3, PATCH, PATCH),
        "up": (HIDDEN, WIDTH),
        "down": (WIDTH, HIDDEN),
        "head": (CLASSES, WIDTH),
    }
    arrays = {}
    for name, shape in shapes.items():
        arrays[f"{name}_weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        arrays[f"{name}_bias"] = rng.normal(0, 0.1, shape[0])
    return {name: array.astype(np.float16) for name, array in arrays.items()}


def build() -> Program:
    p = Program()
    arrays = weights()
    grid = SIDE // PATCH

    def op(kind: str, name: str, shape: tuple[int, ...], /, **arguments: Any) -> Value:
        for parameter in ("weight", "bias") if f"{name}_weight" in arrays else ():
            key = f"{name}_{parameter}"
            arguments[parameter] = p.const(arrays[key], key, blob=True)
        result = "var_812" if name == "head" else name
        return p.op(kind, Type("fp16", shape), name=result, **arguments)

    planes, tokens, hidden = (1, WIDTH, grid, grid), (1, grid**2, WIDTH), (1, grid**2, HIDDEN)
    x = p.input("x", Type("fp16", (1, 3, SIDE, SIDE)))
    window = {"pad_type": "valid", "pad": [0] * 4, "dilations": [1, 1], "groups": 1}
    x = op("conv", "stem", planes, x=x, strides=[PATCH, PATCH], **window)
    x = op("gelu", "patches", planes, x=x, mode="EXACT")
    x = op("reshape", "flat", (1, WIDTH, grid**2), x=x, shape=[1, WIDTH, grid**2])
    x = op("transpose", "tokens", tokens, x=x, perm=[0, 2, 1])
    up = op("linear", "up", hidden, x=x)
    swish = op("mul", "swish", hidden, x=op("sigmoid", "gate", hidden, x=up), y=up)
    x = op("add", "mixed", tokens, x=x, y=op("linear", "down", tokens, x=swish))
    x = op("reduce_mean", "features", (1, WIDTH), x=x, axes=[1], keep_dims=False)
    p.output(op("linear", "head", (1, CLASSES), x=x))
    return p


if __name__ == "__main__":
    build().save(Path(__file__).with_name("network.mlmodelc"))
