"""The reference models give the yardstick's values, through our export."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import SHARED
from support.onnx_runs import Session, export

pytestmark = [pytest.mark.shared, pytest.mark.long]

FUNCTIONS = {"llm-prefill4": "prefill4"}
WORKLOADS = [
    "tts-decode",
    "llm-decode",
    *FUNCTIONS,
    "audio-100",
    "audio-1000",
    "asr-decode",
    "whisper",
]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_workload(tmp_path, workload):
    command = [sys.executable, "-B", SHARED / "yardstick" / "yardstick.py", "prepare", workload]
    source, folder = map(Path, subprocess.check_output(command, text=True).split()[-2:])
    flags = [f"--function={FUNCTIONS.get(workload, 'main')}", "--onnx-precision=fp32"]
    model = export(source, tmp_path / "m.onnx", *flags, "--onnx-external-data")
    inputs = dict(np.load(folder / "inputs.npz"))
    found, errors = Session(model).run(inputs), {}
    for name, expected in np.load(folder / "expected.npz").items():
        # A state's error is relative to how much it should change.
        change = expected - inputs[name] if name in inputs else expected
        errors[name] = np.linalg.norm(found[name] - expected) / np.linalg.norm(change)
    print(workload, f"{np.max(list(errors.values())):.1e}")
    assert np.max(list(errors.values())) < 5e-3, errors
