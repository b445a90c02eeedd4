"""--compare, --expect, --profile and --trace."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest

from support import BUILD, SHARED, Program, Type, relative_error, run, tool

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6)


def chain(folder, factor):
    """Lines 4 to 6 define `bent`, `scaled` and `y`."""
    p = Program()
    bent = p.op("tanh", X, name="bent", x=p.input("x", X))
    p.output(p.op("exp", X, name="y", x=p.op("mul", X, name="scaled", x=bent, y=factor)))
    np.savez(folder / "in.npz", x=X)
    return p.save(folder / f"times-{factor}.mlmodelc")


def report(folder, *arguments, status=0):
    flags = [f"--inputs={folder / 'in.npz'}", f"--report={folder / 'r.json'}"]
    text = tool("mil-run", *arguments, *flags, status=status).stdout
    return json.loads((folder / "r.json").read_text()), text


# With little room, each value needs a run of its own.
@pytest.mark.parametrize("flags", [[], ["--max-allocation=600"]], ids=["one-batch", "batches"])
def test_compare_finds_the_first_value_that_parts(tmp_path, flags):
    models = chain(tmp_path, 1.0), f"--compare={chain(tmp_path, 1.25)}"
    found, text = report(tmp_path, *models, *flags, "--engine=reference")
    error = relative_error(np.exp(1.25 * np.tanh(X)), np.exp(np.tanh(X)))
    assert {v["name"]: v["relative_error"] for v in found["values"]} == pytest.approx(
        {"bent": 0, "scaled": 0.25, "y": error}, rel=1e-5
    )
    assert found["outputs"][0]["relative_error"] == pytest.approx(error, rel=1e-5)
    assert found["first_difference"] == "scaled" and not found["passed"]
    assert "the first to part is mul 'scaled' (line 5)" in text


def test_compare_fails_only_beyond_a_given_tolerance(tmp_path, engine):
    models = chain(tmp_path, 1.0), f"--compare={chain(tmp_path, 1.25)}", f"--engine={engine}"
    assert report(tmp_path, *models, "--tolerance=0.1", status=1)[0]["first_difference"] == "scaled"
    assert report(tmp_path, *models, "--tolerance=0.3")[0]["first_difference"] is None


@pytest.mark.shared
@pytest.mark.parametrize("variant", ["int8", "lut6", "pruned-int8"])
def test_compare_agrees_with_separate_runs_of_silero(tmp_path, variant):
    plain, compressed = (SHARED / "corpus" / f"silero-vad-v6{s}" for s in ("", f"-{variant}"))
    inputs = dict(np.load(SHARED / "cases" / "silero-vad" / "speech" / "inputs.npz"))
    np.savez(tmp_path / "in.npz", **inputs)
    found, _ = report(tmp_path, plain, f"--compare={compressed}")
    baseline, other = run(plain, inputs), run(compressed, inputs)
    expected = {name: relative_error(other[name], baseline[name]) for name in baseline}
    assert {o["name"]: o["relative_error"] for o in found["outputs"]} == pytest.approx(expected)
    assert max(expected.values()) > 0 and found["values"]


Y = np.exp(np.tanh(X.astype(float)))


@pytest.mark.parametrize(
    ("expected", "flags", "status", "message"),
    [
        ({"y": Y}, [], 0, "Every output is within the tolerance of 0.02"),
        ({"y": Y * 1.05}, [], 1, "4.8e-02"),
        ({"y": Y * 1.05}, ["--tolerance=0.05"], 0, "within"),
        ({"y": np.where(X > 0.9, np.nan, Y)}, [], 1, "inf"),
        ({"y": Y.T}, [], 1, "'y' is tensor<fp32, [4, 6]>; expected tensor<fp64, [6, 4]>"),
        ({"z": Y}, [], 1, "'z' is not among the outputs: y"),
        ({"bent": np.tanh(X)}, ["--dump=bent"], 0, "'bent'"),
    ],
)
def test_expect(tmp_path, expected, flags, status, message):
    np.savez(tmp_path / "ref.npz", **expected)
    flags = [f"--expect={tmp_path / 'ref.npz'}", "--engine=reference", *flags]
    found, text = report(tmp_path, chain(tmp_path, 1.0), *flags, status=status)
    assert message in text and found["passed"] == (status == 0)


def test_expect_takes_no_neighbouring_token_for_the_right_one(tmp_path):
    p = Program()
    x = p.input("x", [5000, 6000])
    p.output(p.op("add", x, name="token", x=x, y=1))
    np.savez(tmp_path / "in.npz", **p.inputs)
    np.savez(tmp_path / "ref.npz", token=[5001, 6002])
    flags = [f"--expect={tmp_path / 'ref.npz'}", "--engine=reference"]
    _, text = report(tmp_path, p.save(tmp_path / "m.mlmodelc"), *flags, status=1)
    assert "differs in 1 of 2 elements" in text


def test_profile_and_trace_use_the_models_names(tmp_path):
    p = Program()
    x = p.input("x", np.ones((64, 128), np.float32))
    weight = p.const(np.ones((32, 128), np.float32), blob=True)
    logits = p.op("linear", Type("fp32", (64, 32)), name="logits", x=x, weight=weight)
    p.output(p.op("softmax", logits, name="probs", x=logits))
    np.savez(tmp_path / "in.npz", **p.inputs)
    trace = f"--trace={tmp_path / 't.json'}"
    found, text = report(tmp_path, p.save(tmp_path / "m.mlmodelc"), "--profile", trace)

    assert "linear 'logits' (line 5)" in text and "GFLOP/s" in text
    product = max(found["kernels"], key=lambda kernel: kernel["flops"])
    assert {"name": "logits", "op": "linear", "line": 5} in product["ops"]
    assert product["flops"] == pytest.approx(2 * 64 * 128 * 32, rel=0.1)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert len(events) == sum(kernel["calls"] for kernel in found["kernels"])
    assert all(event["ph"] == "X" for event in events)
    assert sum(event["dur"] for event in events) == pytest.approx(1e3 * found["kernel_ms"])


def test_progress_shows_only_on_a_terminal(tmp_path):
    model = chain(tmp_path, 1.0)
    arguments = [model, f"--compare={model}", "--random-inputs", "--engine=reference"]
    assert tool("mil-run", *arguments).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([BUILD / "bin" / "mil-run", *arguments], stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    while b"Comparing... 50%" not in shown:
        shown += os.read(screen, 4096)  # Raises at the end of the output.
    os.close(screen)


def test_a_report_that_cannot_be_written_is_an_error(tmp_path):
    for path in (tmp_path / "absent" / "r.json", tmp_path):
        flags = ["--random-inputs", "--engine=reference", f"--report={path}"]
        assert "cannot write" in tool("mil-run", chain(tmp_path, 1.0), *flags, status=1).stderr


def test_a_report_to_standard_output_keeps_what_was_printed(tmp_path):
    log = tmp_path / "log"
    command = [BUILD / "bin" / "mil-run", chain(tmp_path, 1.0), "--random-inputs"]
    with log.open("w") as stream:
        subprocess.run(
            [*command, "--engine=reference", f"--report={log}"], stdout=stream, check=True
        )
    summary, rest = log.read_text().split("\n", 1)
    assert summary.startswith("y: ") and "compile_ms" in json.loads(rest)
