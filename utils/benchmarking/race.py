"""Times runners in turns, so that a slow spell of the machine meets them all."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from support import BUILD

Json = dict[str, Any]
Turn = Callable[[int], Json]
"""Times so many calls after a warm-up. Gives their median as "ms", and any other figures."""

THREADS = 2
ROUNDS = 3
CALLS = 5
# Idle threads of a library spin for about this long.
SETTLING_SECONDS = 0.1


def has_feature(*flags: str) -> bool:
    """Whether the CPU has any of these, under Linux's names."""
    return not set(flags).isdisjoint(Path("/proc/cpuinfo").read_text().split())


def describe_machine() -> Json:
    info = Path("/proc/cpuinfo").read_text()
    cpu = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info, re.MULTILINE))
    vectors = {"AVX-512": "avx512f", "AVX2": "avx2", "NEON": "asimd", "SSE": "sse2"}
    return {
        "cpu": "{model name} (family {cpu family}, model {model})".format_map(cpu)
        if len(cpu) == 3
        else f"{platform.machine()} CPU",
        "vectors": next(name for name, flag in vectors.items() if has_feature(flag)),
        "threads": THREADS,
    }


def median_ms(call: Callable[[], object], calls: int) -> float:
    times = []
    for _ in range(calls + 1):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def race(runners: Mapping[str, Turn], calls: int = CALLS) -> dict[str, Json]:
    """Each runner keeps the least of each of its figures, or else its failure."""
    results: dict[str, Json] = {name: {} for name in runners}
    for _ in range(ROUNDS):
        for name, turn in runners.items():
            best = results[name]
            if "failure" in best:
                continue
            time.sleep(SETTLING_SECONDS)
            try:
                for key, value in turn(calls).items():
                    best[key] = value and float(f"{min(value, best.get(key) or value):.4g}")
            except subprocess.CalledProcessError as error:
                print((error.stderr or "")[-2000:], file=sys.stderr)
                results[name] = {"failure": f"exit code {error.returncode}"}
    return results


def worst_error(folder: Path, outputs: Path) -> float | None:
    """None if an output is not finite. A state's error is relative to its expected change."""
    actual, inputs, errors = np.load(outputs), np.load(folder / "inputs.npz"), []
    for name, expected in np.load(folder / "expected.npz").items():
        scale = expected - inputs[name] if name in inputs else expected
        difference = actual[name].reshape(expected.shape) - expected
        errors.append(float(np.linalg.norm(difference) / np.linalg.norm(scale)))
    return max(errors) if np.isfinite(errors).all() else None


class MilRun:
    """A process for each turn, of which the first has an empty kernel cache.

    That one also gives the error, if expected.npz lies beside the inputs.
    """

    def __init__(self, model: Path, inputs: Path, scratch: Path, *flags: str) -> None:
        self.arguments = [model, f"--inputs={inputs}", f"--threads={THREADS}", *flags]
        self.folder, self.scratch = inputs.parent, Path(tempfile.mkdtemp(dir=scratch))

    def __call__(self, calls: int) -> Json:
        cache, report, peak, outputs = (
            self.scratch / name for name in ("cache", "report.json", "peak", "outputs.npz")
        )
        is_first = not report.exists()
        is_checked = is_first and (self.folder / "expected.npz").exists()
        # GNU time reads the peak, since that of our own child would start from this process's.
        command = ["time", "--format=%M", f"--output={peak}", BUILD / "bin/mil-run"]
        command += [*self.arguments, f"--benchmark={calls}", f"--report={report}"]
        subprocess.run(
            [*map(str, command), *[f"--outputs={outputs}"] * is_checked],
            env=os.environ | {"MIL_CACHE_DIR": str(cache)},
            capture_output=True,
            text=True,
            check=True,
        )
        found = json.loads(report.read_text())
        figures = {"ms": found["median_ms"]}
        if not is_first:
            return figures | {"warm_start_ms": found["compile_ms"]}
        if is_checked:
            figures["error"] = worst_error(self.folder, outputs)
        return figures | {"start_ms": found["compile_ms"], "peak_mb": megabytes(peak.read_text())}


def megabytes(kibibytes: str) -> float:
    return int(kibibytes) * 1024 / 1e6


class OnnxPeer:
    """A process of peer.py, which keeps the model open between its turns."""

    def __init__(self, name: str, folder: Path, scratch: Path) -> None:
        self.folder, self.outputs = folder, scratch / f"{name}.npz"
        script = Path(__file__).with_name("peer.py")
        self.command = list(map(str, [sys.executable, script, name, folder, THREADS, self.outputs]))
        self.process: subprocess.Popen[str] | None = None

    def __call__(self, calls: int) -> Json:
        self.process = self.process or subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self.process.stdout
        print(calls, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise subprocess.CalledProcessError(self.process.wait(), self.command)
        figures: Json = json.loads(line)
        figures["peak_mb"] = megabytes(figures.pop("peak_kib"))
        return figures | {"error": worst_error(self.folder, self.outputs)}

    def close(self) -> None:
        if self.process:
            self.process.communicate()
