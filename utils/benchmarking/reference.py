"""The reference models, beside ONNX Runtime. They run only when named, and need the yardstick."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from support import SHARED

from .markdown import Results, field, lead_cell, table
from .race import Json
from .workloads import Workload, race_onnx

FUNCTIONS = {
    "tts-decode": "main",
    "llm-decode": "main",
    "llm-prefill4": "prefill4",
    "llm-prefill16": "prefill16",
    "audio-100": "main",
    "audio-1000": "main",
    "asr-decode": "main",
    "whisper": "main",
}
NAMES = tuple(FUNCTIONS)
DEFAULTS = ()

ABOUT = """\
These are production programs that were published without weights, so they get seeded
random ones. They are not part of this repository. ONNX Runtime runs an op-by-op translation,
**with expanded fp32 weights and with states as outputs**, which explains most of the lead
on the decoders. Times are in ms."""


def measure(name: str, scratch: Path) -> Json | None:
    yardstick = SHARED / "yardstick/yardstick.py"
    if not yardstick.exists():
        return None
    line = subprocess.check_output([sys.executable, "-B", yardstick, "prepare", name], text=True)
    model, _, folder = line.strip().removeprefix(f"{name}: ").partition(".mlmodelc ")
    widened = {
        key: array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        for key, array in np.load(Path(folder, "inputs.npz")).items()
    }
    np.savez(Path(folder, "peer-inputs.npz"), **widened)
    workload = Workload(Path(f"{model}.mlmodelc"), Path(folder), FUNCTIONS[name])
    ours = {"default": [], "fast": ["--precision=fast"]}
    return race_onnx(workload, ours, ["onnxruntime"], scratch)


def render(results: Results) -> str:
    columns = {
        "mil-run": field("default"),
        "mil-run, fast": field("fast"),
        "ONNX Runtime": field("onnxruntime"),
        "lead": lead_cell("default", "onnxruntime"),
    }
    return f"## The reference models\n\n{ABOUT}\n\n{table(results, columns)}"


def headline(results: Results) -> str:
    return ""
