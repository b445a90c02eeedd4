"""Measures the machine's limits, and one workload on every runner."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from support import BUILD, SHARED, tool

from .workloads import Workload

Json = dict[str, Any]

OURS = {"default": [], "fast": ["--precision=fast"], "avx2": ["--cpu=x86-64-v3"]}
PEERS = ("onnxruntime", "openvino-f32", "openvino-bf16")
# The probe measures the limits on this many threads.
THREADS = 2


def describe_machine() -> Json:
    info = Path("/proc/cpuinfo").read_text()
    cpu = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info, re.MULTILINE))
    machine: Json = {
        "cpu": "{model name} (family {cpu family}, model {model})".format_map(cpu),
        "avx512": "avx512f" in info,
        "threads": THREADS,
        "onnxruntime": version("onnxruntime"),
        "openvino": version("openvino"),
    }
    probe = SHARED / "probes/run.sh"
    if probe.exists():
        machine |= json.loads(subprocess.check_output([probe, "limits"]).splitlines()[-1])
    return machine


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


def worst_error(folder: Path, outputs: Path) -> float | None:
    """None if an output is not finite. A state's error is relative to its expected change."""
    actual, inputs, errors = np.load(outputs), np.load(folder / "inputs.npz"), []
    for name, expected in np.load(folder / "expected.npz").items():
        scale = expected - inputs[name] if name in inputs else expected
        difference = actual[name].reshape(expected.shape) - expected
        errors.append(float(np.linalg.norm(difference) / np.linalg.norm(scale)))
    return max(errors) if np.isfinite(errors).all() else None


class Trial:
    """One runner on one workload, starting from an empty kernel cache."""

    def __init__(self, workload: Workload, scratch: Path) -> None:
        self.workload, self.scratch = workload, scratch
        self.outputs, self.report = scratch / "outputs.npz", scratch / "report.json"

    def launch(self, command: Sequence[object]) -> Json:
        # GNU time reads the peak, since that of our own child would start from this process's.
        peak = self.scratch / "peak"
        subprocess.run(
            ["time", "--format=%M", f"--output={peak}", *map(str, command)],
            env=os.environ | {"MIL_CACHE_DIR": str(self.scratch / "cache")},
            capture_output=True,
            text=True,
            check=True,
        )
        report: Json = json.loads(self.report.read_text())
        return report | {"peak_mb": int(peak.read_text()) * 1024 / 1e6}

    def mil_run(self, *flags: str) -> Json:
        load = self.workload
        command = [BUILD / "bin/mil-run", load.model, f"--inputs={load.folder / 'inputs.npz'}"]
        options = [f"--function={load.function}", f"--threads={THREADS}", *flags]
        return self.launch(
            [*command, *options, f"--outputs={self.outputs}", f"--report={self.report}"]
        )

    def peer(self, name: str) -> Json:
        arguments = [name, self.workload.folder, THREADS, self.workload.calls]
        script = Path(__file__).with_name("peer.py")
        return self.launch([sys.executable, script, *arguments, self.outputs, self.report])

    def measure(self, runner: str) -> Json:
        if runner in PEERS:
            first = self.peer(runner)
        else:
            first = self.mil_run(*OURS[runner], f"--benchmark={self.workload.calls}")
        result = {
            "ms": first["median_ms"],
            "start_ms": first["compile_ms"],
            "peak_mb": first["peak_mb"],
            "error": worst_error(self.workload.folder, self.outputs),
        }
        if runner == "default":
            result["warm_start_ms"] = self.mil_run()["compile_ms"]
        return {key: value and float(f"{value:.4g}") for key, value in result.items()}


def measure(workload: Workload, machine: Json) -> Json:
    runners = {}
    for runner in (*OURS, *PEERS):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                runners[runner] = Trial(workload, Path(scratch)).measure(runner)
            except subprocess.CalledProcessError as error:
                print(error.stderr[-2000:], file=sys.stderr)
                runners[runner] = {"failure": f"exit code {error.returncode}"}
        print(f"{workload.name}, {runner}: {json.dumps(runners[runner])}", flush=True)
    return {"machine": machine, **count_work(workload), "calls": workload.calls, "runners": runners}
