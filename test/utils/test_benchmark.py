"""The benchmark's turns, arithmetic and pages. No result here depends on a time."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import onnx
from benchmarking import language, networks, page, race
from benchmarking.suites import SUITE_OF, SUITES
from benchmarking.workloads import Workload, race_onnx
from support import ROOT, Program

MACHINE = {"cpu": "Abacus", "vectors": "AVX-512", "threads": 2}


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(race, "SETTLING_SECONDS", 0)


def result(runners, times, **fields):
    figures = {"start_ms": 1, "warm_start_ms": 1, "peak_mb": 1, "error": 1e-3}
    runners = {
        name: figures | {"ms": ms} if ms else {"failure": "exit code 1"}
        for name, ms in zip(runners, times, strict=True)
    }
    return {"machine": MACHINE, "peers": {"onnxruntime": "1"}, "runners": runners, **fields}


RESULTS = {
    "vit": result(networks.LABELS, [20, 10, 40, 60, 16, 30], flops=1e9),
    "t5": result(networks.LABELS, [8, 8, 9, 12, 16, None], flops=1e6),
    "sin": result(["default", "pytorch"], [4, 1], shape=[2, 3]),
    "cos": result(["default", "pytorch"], [1, 16], shape=[2, 3]),
}


def render(path):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "test")}
    command = [sys.executable, "-B", ROOT / "utils/benchmark.py", "--render", f"--json={path}"]
    subprocess.run(command, env=environment, check=True)
    return path.with_suffix(".md").read_text()


def test_the_page_gives_leads_and_failures(tmp_path):
    (tmp_path / "b.json").write_text(json.dumps(RESULTS))
    (tmp_path / "b.md").write_text(f"top\n{page.BEGIN}\nstale\n{page.END}\nend\n")
    text = render(tmp_path / "b.json")
    assert text.startswith("top\n") and text.endswith("\nend\n") and "stale" not in text
    assert "| `vit` | 1.00 | 20.0 | 10.0 | 40.0 | 60.0 | 16.0 | 30.0 | 0.80 | 1.60 |" in text
    assert "| `t5` | 0.00 | 8.00 | 8.00 | 9.00 | 12.0 | 16.0 | failed | 1.50 | 1.50 |" in text
    assert "| `sin` | 2x3 | 4.00 | 1.00 | 0.25 | 1e-3 |" in text
    labels = [node.text for node in ElementTree.parse(tmp_path / "b.svg").iterfind("{*}text")]
    assert labels[labels.index("vit") :][:5] == ["vit", "3.00", "6.00", "3.75", "2.00"]
    assert render(tmp_path / "b.json") == text


def test_runners_that_the_machine_cannot_tell_apart_get_no_column(tmp_path):
    runners = ["default", "fast", "onnxruntime", "openvino-f32"]
    page.write({"vit": result(runners, [20, 10, 60, 30], flops=1e9)}, tmp_path / "b.md")
    text = (tmp_path / "b.md").read_text()
    assert "| `vit` | 1.00 | 20.0 | 10.0 | 60.0 | 30.0 | 1.50 | 3.00 |" in text
    assert "bf16" not in text + (tmp_path / "b.svg").read_text()


def test_a_language_model_has_a_table_for_each_step(tmp_path):
    runners = [f"{runner}, {step}" for step in language.STEPS for runner in language.LABELS]
    results = {"smollm2-int4": result(runners, [9, 4, 6, 12, 10, 8, 500, 300, 600])}
    for figures in results["smollm2-int4"]["runners"].values():
        figures["divergence"] = 0.25
    text = language.render(results)
    assert "| `smollm2-int4` | 9.00 | 4.00 | 6.00 | 1.50 |" in text
    assert "| `smollm2-int4` | 500 | 300 | 600 | 2.00 |" in text
    assert "| `smollm2-int4` | 0.2500 | 0.2500 | 0.2500 |" in text
    headline = language.headline(results)
    assert "decodes 0.80 to 1.50 times" in headline and "a prompt 2.00 times" in headline
    assert headline.endswith("We lose on `smollm2-int4` (0.80) at token 1,024.")


def test_divergence_is_that_of_the_probabilities():
    expected, found = np.log([[0.5, 0.5]]), np.log([[0.25, 0.75]]) + 7
    assert language.divergence(expected, found) == pytest.approx(np.log(4 / 3) / 2, abs=1e-3)
    assert language.divergence(expected, found * np.nan) is None


def test_the_headlines_name_the_losses(tmp_path):
    page.write_headlines(RESULTS, tmp_path / "README.md")
    text = " ".join((tmp_path / "README.md").read_text().split())
    assert "run 0.80 to 1.50 times as fast" in text and "We lose on `vit` (0.80)." in text
    assert "run 2.0 times as fast as PyTorch's" in text and "the worst is `sin` (0.25)" in text


@pytest.mark.parametrize(
    ("name", "write"), [("docs/benchmarks.md", page.write), ("README.md", page.write_headlines)]
)
def test_the_docs_state_the_saved_results(tmp_path, name, write):
    copy = tmp_path / (ROOT / name).name
    copy.write_text((ROOT / name).read_text())
    write(json.loads((ROOT / "docs/benchmarks.json").read_text()), copy)
    assert copy.read_text() == (ROOT / name).read_text()


def test_no_two_suites_share_a_name():
    names = [*SUITES, *(name for suite in SUITES.values() for name in suite.NAMES)]
    assert len(names) == len(SUITES | SUITE_OF)


def test_runners_take_turns_and_keep_their_best():
    order, times = [], iter([3, 7, 1, 9, 2, 8])

    def runner(name):
        return lambda calls: order.append((name, calls)) or {"ms": next(times)}

    def broken(_):
        raise subprocess.CalledProcessError(3, "peer")

    assert race.race({"a": runner("a"), "broken": broken, "b": runner("b")}) == {
        "a": {"ms": 1},
        "broken": {"failure": "exit code 3"},
        "b": {"ms": 7},
    }
    assert order == [("a", 5), ("b", 5)] * 3


def test_a_states_error_is_relative_to_its_change(tmp_path):
    np.savez(tmp_path / "inputs.npz", state=[100.0])
    np.savez(tmp_path / "expected.npz", state=[102.0], y=[10.0])
    np.savez(tmp_path / "out.npz", state=[103.0], y=[11.0])
    assert race.worst_error(tmp_path, tmp_path / "out.npz") == 0.5
    np.savez(tmp_path / "out.npz", state=[103.0], y=[np.nan])
    assert race.worst_error(tmp_path, tmp_path / "out.npz") is None


def test_a_model_is_counted_and_raced(tmp_path):
    x, weight = np.ones((4, 64), np.float32), np.ones((32, 64), np.float32)
    y = x @ weight.T
    p = Program()
    p.output(p.op("linear", y, name="y", x=p.input("x", x), weight=weight))
    np.savez(tmp_path / "inputs.npz", x=x)
    np.savez(tmp_path / "expected.npz", y=y * 2)
    twin = """<ir_version: 8, opset_import: ["": 17]>
        twin (float[4, 64] x) => (float[4, 32] out) <int64[2] ends = {4, 32}, int64[2] at = {0, 0}>
        { out = Slice(x, at, ends) }"""
    onnx.save(onnx.parser.parse_model(twin), tmp_path / "model.onnx")
    workload = Workload(p.save(tmp_path / "m.mlmodelc"), tmp_path)
    found = race_onnx(workload, {"default": []}, ["onnxruntime"], tmp_path)
    assert (found["flops"], found["weight_bytes"]) == (2 * 4 * 64 * 32, weight.nbytes)
    ours, peer = found["runners"].values()
    assert (ours.pop("error"), peer.pop("error")) == pytest.approx((0.5, 127 / 128), abs=1e-3)
    assert ours.keys() == {"ms", "start_ms", "warm_start_ms", "peak_mb"}
    assert peer.keys() == {"ms", "start_ms", "peak_mb"}
    assert all(value > 0 for value in [*ours.values(), *peer.values()])
