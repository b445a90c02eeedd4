"""Runs `--drift` and `--mil-stabilize-fp16`, and reads their reports."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .tools import relative_error, run, tool

Inputs = Mapping[str, Any]


def save_inputs(folder: Path, inputs: Inputs) -> Path:
    path = folder / "in.npz"
    np.savez(path, **inputs)
    return path


def drift(folder: Path, model: Path, inputs: Inputs, status: int = 0) -> Any:
    report = folder / "drift.json"
    given = f"--inputs={save_inputs(folder, inputs)}"
    tool("mil-run", model, given, "--drift", f"--report={report}", status=status)
    return json.loads(report.read_text())


def stabilize(folder: Path, model: Path, inputs: Inputs) -> tuple[Path, list[dict[str, Any]]]:
    """The repaired model, and the changes."""
    report, repaired = folder / "changes.json", folder / "repaired.mlmodelc"
    options = f"inputs={save_inputs(folder, inputs)} report={report}"
    tool("mil-opt", model, f"--mil-stabilize-fp16={options}", "-o", repaired)
    return repaired, json.loads(report.read_text())["changes"]


def assert_right_in_fp16(model: Path, inputs: Inputs, expected: Inputs) -> None:
    """On both engines, each of `expected` is finite and within the default tolerance."""
    for engine in ("reference", "jit"):
        outputs = run(model, inputs, "--precision=fp16", engine=engine)
        for name, values in expected.items():
            assert np.isfinite(outputs[name]).all(), name
            assert relative_error(outputs[name], values) < 2e-2, name
