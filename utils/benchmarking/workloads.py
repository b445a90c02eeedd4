"""Finds each workload's files, and has those made that are missing."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, SHARED

# The function, and the number of timed calls.
REFERENCE = {
    "tts-decode": ("main", 20),
    "llm-decode": ("main", 10),
    "llm-prefill4": ("prefill4", 10),
    "llm-prefill16": ("prefill16", 5),
    "audio-100": ("main", 10),
    "audio-1000": ("main", 5),
    "asr-decode": ("main", 10),
    "whisper": ("main", 1),
}
# The model in real_models that the network belongs to, and the number of timed calls.
PUBLISHED = {
    "resnet18": ("resnet18", 20),
    "minilm": ("minilm", 20),
    "whisper-tiny-encoder": ("whisper-tiny", 5),
    "whisper-tiny-decoder": ("whisper-tiny", 20),
    "distilgpt2": ("distilgpt2", 20),
}
NAMES = (*REFERENCE, *PUBLISHED)


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    # Holds inputs.npz, expected.npz and model.onnx, and peer-inputs.npz if those differ.
    folder: Path
    function: str
    calls: int


def prepare_reference(name: str) -> Workload | None:
    yardstick = SHARED / "yardstick/yardstick.py"
    if not yardstick.exists():
        return None
    line = subprocess.check_output([sys.executable, "-B", yardstick, "prepare", name], text=True)
    model, _, folder = line.strip().removeprefix(f"{name}: ").partition(".mlmodelc ")
    return Workload(name, Path(f"{model}.mlmodelc"), Path(folder), *REFERENCE[name])


def prepare_published(name: str) -> Workload | None:
    task, calls = PUBLISHED[name]
    folder = Path(os.environ["MIL_MODELS_DIR"], "converted", name)
    model = folder.with_name(f"{name}.fp16.mlpackage")
    if not (model.exists() and folder.exists()):
        export = [sys.executable, "-m", "real_models", "--export", task]
        subprocess.run(export, cwd=ROOT / "utils", check=True)
    return Workload(name, model, folder, "main", calls) if model.exists() else None


def prepare(names: Sequence[str]) -> list[Workload]:
    ready = []
    for name in names:
        if workload := (prepare_reference if name in REFERENCE else prepare_published)(name):
            ready.append(workload)
        else:
            print(f"{name}: skipped, since its model is not available")
    return ready
