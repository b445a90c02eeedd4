#!/usr/bin/env python3
"""Exports models to ONNX, checks them in ONNX Runtime, and races them with PyTorch's own export.

A folder holds model.mlpackage, inputs.npz and expected.npz, and for the race model.onnx.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "test"))

from support import relative_error
from support.onnx_runs import Session, export


def race(sessions: list[Session], inputs: dict[str, np.ndarray], rounds: int) -> list[float]:
    """The median milliseconds of each session. They take turns, after a first call each."""
    feeds = [session.feed(inputs) for session in sessions]
    times: list[list[float]] = [[] for _ in sessions]
    for _ in range(rounds + 1):
        for session, feed, own in zip(sessions, feeds, times, strict=True):
            start = time.perf_counter()
            session.runtime.run(None, feed)
            own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def measure(folder: Path, precision: str, rounds: int, scratch: Path) -> list[str]:
    package, twin = folder / "model.mlpackage", folder / "model.onnx"
    model = export(package, scratch / "model.onnx", f"--onnx-precision={precision}")
    size = sum(file.stat().st_size for file in package.rglob("*") if file.is_file())
    session, inputs = Session(model), dict(np.load(folder / "inputs.npz"))
    found = session.run(inputs)
    error = max(relative_error(found[n], y) for n, y in np.load(folder / "expected.npz").items())
    row = [f"`{folder.name}`", f"{model.stat().st_size / size:.3f}", f"{error:.1e}"]
    if not rounds or not twin.exists():
        return [*row, "", "", ""]
    ours, theirs = race([session, Session(twin)], inputs, rounds)
    return [*row, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--precision", default="fp32", choices=["declared", "fp32"])
    parser.add_argument("--rounds", type=int, default=5, help="of the race; 0 leaves it out")
    args = parser.parse_args()
    print("| model | size over package | error | ours, ms | PyTorch's, ms | ratio |")
    print("| --- " * 6 + "|")
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(folder, args.precision, args.rounds, Path(scratch))
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
