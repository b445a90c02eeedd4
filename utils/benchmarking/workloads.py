"""Finds a model's files, has those made that are missing, and races it against ONNX peers."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from support import ROOT, tool

from .race import CALLS, Json, MilRun, OnnxPeer, Turn, race


@dataclass(frozen=True)
class Workload:
    model: Path
    # Holds inputs.npz, expected.npz and model.onnx, and peer-inputs.npz if those differ.
    folder: Path
    function: str = "main"


def converted(name: str, *command: str) -> Path:
    """A file among the conversions. If it is missing, this module of real_models makes it."""
    path = Path(os.environ["MIL_MODELS_DIR"], "converted", name)
    if not path.exists():
        subprocess.run([sys.executable, "-m", *command], cwd=ROOT / "utils", check=False)
    return path


def stock_folder(name: str) -> Path:
    """The folder of a stock export, which does not exist if the model is not available."""
    return converted(f"{name}.stock", "real_models.stock", name)


def count_work(workload: Workload) -> Json:
    """The FLOPs and weight bytes of one call, at the shapes of its inputs."""

    def statistics(*passes: str) -> Json:
        printed = tool("mil-opt", workload.model, *passes, "--mil-print-stats=json").stdout
        functions: list[Json] = json.loads(printed)["functions"]
        return next(f for f in functions if f["name"] == workload.function)

    found = statistics()
    if flexible := found.get("assumed_shapes"):
        inputs = np.load(workload.folder / "inputs.npz")
        shapes = (f"{name}={'x'.join(map(str, inputs[name].shape))}" for name in flexible)
        found = statistics(f"--mil-fix-shapes={' '.join(shapes)}")
    return {"flops": found["flops"], "weight_bytes": found["weight_bytes"]}


def race_onnx(
    workload: Workload, ours: Mapping[str, Sequence[str]], peers: Sequence[str], scratch: Path
) -> Json:
    """`ours` has the flags of each of our runners."""
    inputs, function = workload.folder / "inputs.npz", f"--function={workload.function}"
    runners: dict[str, Turn] = {
        name: MilRun(workload.model, inputs, scratch, function, *flags)
        for name, flags in ours.items()
    }
    work = count_work(workload)
    # Quick calls are noisier, and more of them cost little.
    calls = CALLS if work["flops"] > 1e10 else 4 * CALLS
    with ExitStack() as stack:
        for name in peers:
            runners[name] = stack.enter_context(closing(OnnxPeer(name, workload.folder, scratch)))
        figures = race(runners, calls)
    libraries = {name.partition("-")[0] for name in peers}
    return work | {"peers": {name: version(name) for name in sorted(libraries)}, "runners": figures}
