"""Inputs that calibration can learn from, and a small network that takes them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .program import Program, Type

Array = NDArray[Any]


def noise(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def correlated(seed: int, shape: tuple[int, ...], axis: int = -1, kind: int = 0) -> Array:
    """Vectors along `axis` that lie near a few directions, which depend only on `kind`."""
    length = shape[axis]
    rank = max(length // 8, 1)
    rest = np.delete(shape, axis)
    directions = noise(1000 + kind, rank, length) / np.sqrt(rank)
    vectors = noise(seed, *rest, rank) @ directions + 0.05 * noise(seed + 500, *rest, length)
    return np.ascontiguousarray(np.moveaxis(vectors, -1, axis), np.float32)


def save_samples(folder: Path, samples: Iterable[Mapping[str, Any]]) -> Path:
    folder.mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:02}.npz", **sample)
    return folder


class Network:
    """`loud` and `quiet` are alike, but the second counts a hundredth as much for `head`."""

    def __init__(self, opset: str = "ios18", output: str = "y") -> None:
        shapes = {"loud": (128, 64), "quiet": (128, 64), "head": (64, 128)}
        self.weights = {
            name: noise(seed, *shape) / 8 for seed, (name, shape) in enumerate(shapes.items())
        }
        p = self.program = Program(opset)
        x, hidden = p.input("x", self.sample(0)["x"]), Type("fp32", (96, 128))
        w = {name: p.const(value, name, blob=True) for name, value in self.weights.items()}
        wide, narrow = (p.const(np.zeros(n, np.float32), blob=True) for n in (128, 64))
        loud, quiet = (
            p.op("linear", hidden, x=x, weight=w[n], bias=wide) for n in ("loud", "quiet")
        )
        both = p.op("add", hidden, x=loud, y=p.op("mul", hidden, x=quiet, y=0.01))
        p.output(
            p.op(
                "linear",
                x,
                name=output,
                x=p.op("tanh", hidden, x=both),
                weight=w["head"],
                bias=narrow,
            )
        )

    @staticmethod
    def sample(seed: int) -> dict[str, Array]:
        return {"x": correlated(seed, (96, 64))}

    def expected(self, x: Array) -> Array:
        loud, quiet, head = (w.astype(np.float64).T for w in self.weights.values())
        result: Array = np.tanh(x @ loud + 0.01 * x @ quiet) @ head
        return result

    def save(self, folder: Path) -> tuple[Path, Path]:
        """The model, and a folder of eight samples."""
        samples = save_samples(folder / "samples", map(self.sample, range(8)))
        return self.program.save(folder / "model.mlmodelc"), samples
