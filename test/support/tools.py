"""Runs the built tools. MIL_BUILD_DIR names the build folder when it is not build/."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MIL_BUILD_DIR", ROOT / "build")).resolve()
SHARED = ROOT.parent / "shared"
ENGINES = ("reference", "jit")
LONG_CHECKS = os.environ.get("MIL_LONG_CHECKS") == "1"

T = TypeVar("T")


def sample(items: Sequence[T], every: int) -> Sequence[T]:
    """Every so many of `items`, or all of them under MIL_LONG_CHECKS=1."""
    return items if LONG_CHECKS else items[::every]


def tool(
    name: str, *arguments: object, status: int = 0, timeout: float = 600
) -> subprocess.CompletedProcess[str]:
    """Runs a tool, which must exit with `status`."""
    command = [str(BUILD / "bin" / name), *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=timeout, check=False
    )
    assert done.returncode == status, (
        f"{' '.join(command)} exited with {done.returncode}:\n"
        f"{done.stderr[-3000:]}{done.stdout[-3000:]}"
    )
    return done


def run(
    model: Path, inputs: Mapping[str, Any], *flags: object, engine: str = "jit"
) -> dict[str, NDArray[Any]]:
    """The outputs and final states that mil-run gives."""
    with tempfile.TemporaryDirectory() as scratch:
        given, got = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        np.savez(given, **inputs)
        tool(
            "mil-run", model, f"--inputs={given}", f"--outputs={got}", f"--engine={engine}", *flags
        )
        with np.load(got) as outputs:
            return dict(outputs)


def optimize(model: Path, output: Path, *flags: object) -> Path:
    """Runs mil-opt with `flags`, and gives `output`."""
    tool("mil-opt", model, *flags, "-o", output)
    return output


def relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """The L2 norm of the difference over that of `expected`."""
    got, want = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert got.shape == want.shape, f"shape {got.shape}, expected {want.shape}"
    return float(np.linalg.norm(got - want) / max(float(np.linalg.norm(want)), 1e-30))
