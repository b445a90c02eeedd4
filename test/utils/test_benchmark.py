"""The benchmark's arithmetic and page, from made-up results. Nothing here is timed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarking.measure import OURS, PEERS, Trial, count_work, worst_error
from benchmarking.workloads import Workload
from support import ROOT, Program

MACHINE = {
    "cpu": "Abacus",
    "avx512": True,
    "threads": 2,
    "onnxruntime": "1",
    "openvino": "2",
    "fp32_gflops": 100,
    "read_gbs": 10,
}


def result(times, flops, weight_bytes):
    figures = {"start_ms": 1, "warm_start_ms": 1, "peak_mb": 1, "error": 1e-3}
    runners = {
        name: figures | {"ms": ms} if ms else {"failure": "exit code 1"}
        for name, ms in zip((*OURS, *PEERS), times, strict=True)
    }
    return {"machine": MACHINE, "flops": flops, "weight_bytes": weight_bytes, "runners": runners}


def render(path):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "test")}
    command = [sys.executable, "-B", ROOT / "utils/benchmark.py", "--render", f"--json={path}"]
    subprocess.run(command, env=environment, check=True)
    return path.with_suffix(".md").read_text()


def test_the_page_gives_floors_losses_and_failures(tmp_path):
    results = {
        "minilm": result([20, 10, 40, 60, 16, 30], flops=1e9, weight_bytes=1e6),
        "resnet18": result([8, 8, 9, 10, 9, None], flops=1e6, weight_bytes=2e7),
    }
    (tmp_path / "b.json").write_text(json.dumps(results))
    (tmp_path / "b.md").write_text(
        "top\n<!-- begin results -->\nstale\n<!-- end results -->\nend\n"
    )
    page = render(tmp_path / "b.json")
    assert page.startswith("top\n") and page.endswith("\nend\n") and "stale" not in page
    assert "| `minilm` | 1.00 | 1.00 | 10.0 | 20.0 | 50% |" in page
    assert "| `resnet18` | 0.00 | 20.0 | 2.00 | 8.00 | 25% |" in page
    assert "| `resnet18` | 8.00 | 8.00 | 9.00 | 10.0 | 9.00 | failed |" in page
    losses = [line for line in page.splitlines() if "beats" in line]
    assert losses == ["- **OpenVINO, f32** beats **mil-run** on `minilm` (1.25 times)."]
    labels = [node.text for node in ElementTree.parse(tmp_path / "b.svg").iterfind("{*}text")]
    assert labels[labels.index("minilm") :][:5] == ["minilm", "3.00", "6.00", "3.75", "2.00"]
    assert render(tmp_path / "b.json") == page


def test_a_states_error_is_relative_to_its_change(tmp_path):
    np.savez(tmp_path / "inputs.npz", state=[100.0])
    np.savez(tmp_path / "expected.npz", state=[102.0], y=[10.0])
    np.savez(tmp_path / "out.npz", state=[103.0], y=[11.0])
    assert worst_error(tmp_path, tmp_path / "out.npz") == 0.5
    np.savez(tmp_path / "out.npz", state=[103.0], y=[np.nan])
    assert worst_error(tmp_path, tmp_path / "out.npz") is None


def test_a_model_is_counted_and_measured(tmp_path):
    x, weight = np.ones((4, 64), np.float16), np.ones((32, 64), np.float16)
    y = x @ weight.T
    p = Program()
    p.output(p.op("linear", y, name="y", x=p.input("x", x), weight=weight))
    workload = Workload("tiny", p.save(tmp_path / "m.mlmodelc"), tmp_path, "main", calls=1)
    np.savez(tmp_path / "inputs.npz", x=x)
    np.savez(tmp_path / "expected.npz", y=np.float32(y) * 2)
    assert count_work(workload) == {"flops": 2 * 4 * 64 * 32, "weight_bytes": weight.nbytes}
    figures = Trial(workload, tmp_path).measure("default")
    assert figures.pop("error") == pytest.approx(0.5)
    assert figures.keys() == {"ms", "start_ms", "warm_start_ms", "peak_mb"}
    assert all(value > 0 for value in figures.values())
