"""What --drift reports, and the page that --html writes."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support import SHARED, Program, Type, relative_error, tool

ROW = Type("fp16", (4,))


def drift(folder, models, samples, *flags, status):
    for i, sample in enumerate(samples):
        np.savez(folder / f"in{i}.npz", **sample)
        flags += (f"--inputs={folder / f'in{i}.npz'}",)
    done = tool("mil-run", *models, "--drift", f"--report={folder}/r.json", *flags, status=status)
    return json.loads((folder / "r.json").read_text()), done.stdout


def exponential(folder):
    """Lines 4 to 6 define `twice`, `grown` and `y`."""
    p = Program()
    x = p.input("x", ROW)
    grown = p.op("exp", ROW, name="grown", x=p.op("add", ROW, name="twice", x=x, y=x))
    p.output(p.op("sqrt", ROW, name="y", x=grown))
    return p.save(folder / "m.mlmodelc")


SMALL, LARGE = {"x": [0.5, 1, 2, 3]}, {"x": [0.5, 1, 2, 6]}


def test_an_op_is_named_with_the_nearest_weight(tmp_path):
    p = Program()
    x = p.input("x", ROW)
    for layer in ("first", "second"):
        x = p.op("linear", ROW, x=x, weight=p.const(np.eye(4, dtype=np.float16), f"{layer}_weight"))
        x = p.op("add", ROW, x=x, y=p.const(np.float16([0, 0, 0, 3]), f"op_{len(layer)}_to_fp16"))
    p.output(p.op("sqrt", ROW, x=p.op("exp", ROW, name="var_588", x=x)))
    found, text = drift(tmp_path, [p.save(tmp_path / "m.mlmodelc")], [LARGE], status=1)
    assert found["failures"][0]["weight"] == "second_weight"
    assert re.search(r"exp 'var_588' \(line \d+\) near 'second_weight' overflows", text)


def counter(folder, name="m"):
    """Adds its input to a state. From 2048, fp16 loses a step of 1."""
    p = Program()
    total = p.state("total", ROW)
    before = p.op("read_state", ROW, input=total)
    after = p.op("add", ROW, name=f"{name}_sum", x=before, y=p.input("x", ROW))
    p.ops("write_state", [], input=total, data=after)
    p.output(after)
    return p.save(folder / f"{name}.mlmodelc")


@pytest.mark.parametrize("parts", [1, 2])
def test_a_state_is_carried_over_calls(tmp_path, parts):
    models = [counter(tmp_path, f"part{i}") for i in range(parts)]
    sample = {"x": np.ones(4), "total": np.full(4, 2000)}
    drift(tmp_path, models, [sample], "--calls=20", status=0)
    found, text = drift(tmp_path, models, [sample], "--calls=200", status=1)
    state = next(output for output in found["outputs"] if output["state"])
    assert "State 'total' drifts over the calls" in text
    assert "To repair it" not in text
    if parts == 1:
        assert state["relative_error"] == pytest.approx(1 - 2048 / 2200)
        assert state["first_bad_call"] == np.ceil(2048 / 0.98 - 2000)


def test_each_sample_starts_from_its_own_state(tmp_path):
    sample = {"x": np.ones(4), "total": np.full(4, 1950)}
    drift(tmp_path, [counter(tmp_path)], [sample, sample], "--calls=90", status=0)


def test_a_grid_is_named_as_what_magnifies(tmp_path):
    p, row = Program(), Type("fp16", (4096,))
    x = p.op("tanh", row, x=p.input("x", row))
    scale = np.float16(1 / 16)
    steps = p.op("quantize", Type("int8", row.shape), input=x, scale=scale, output_dtype="int8")
    p.output(p.op("dequantize", row, name="y", input=steps, scale=scale))
    sample = {"x": np.random.default_rng(0).normal(size=row.shape)}
    found, text = drift(tmp_path, [p.save(tmp_path / "m.mlmodelc")], [sample], status=0)
    assert [grid["name"] for grid in found["grids"]] == ["y"]
    assert "rounding to their grid is what magnifies the error" in text
    assert "grid" not in drift(tmp_path, [exponential(tmp_path)], [SMALL], status=0)[1]


@pytest.mark.parametrize(("sample", "hidden"), [(SMALL, False), (LARGE, True)])
def test_expect_says_when_only_fp32_passes(tmp_path, sample, hidden):
    np.savez(tmp_path / "in.npz", **sample)
    np.savez(tmp_path / "ref.npz", y=np.exp(sample["x"]))
    flags = [exponential(tmp_path), f"--inputs={tmp_path}/in.npz", f"--expect={tmp_path}/ref.npz"]
    text = tool("mil-run", *flags).stdout
    assert "--precision=fp32" in text
    assert ("--drift" in text) == hidden
    assert "--precision=fp16" in tool("mil-run", *flags, "--precision=fp16", status=hidden).stdout


def test_a_healthy_run_passes(tmp_path):
    found, text = drift(tmp_path, [exponential(tmp_path)], [SMALL], status=0)
    x = np.float64(SMALL["x"])
    error = relative_error(np.sqrt(np.exp(2 * x).astype(np.float16)), np.exp(x))
    assert found["first_failure"] is None and found["passed"]
    assert found["outputs"][0]["relative_error"] == pytest.approx(error, rel=1e-2)
    own = [op["own_error"] for op in found["ops"]]
    assert len(own) == 3 and own == sorted(own, reverse=True)
    assert "every output is finite and within the tolerance of 0.02" in text


def test_an_error_beyond_the_tolerance_fails_with_no_broken_op(tmp_path):
    found, _ = drift(tmp_path, [exponential(tmp_path)], [SMALL], "--tolerance=1e-6", status=1)
    assert found["first_failure"] is None and not found["passed"]


def test_the_sample_the_op_and_its_operands_are_named(tmp_path):
    found, text = drift(tmp_path, [exponential(tmp_path)], [SMALL, LARGE, SMALL], status=1)
    assert found["first_failure"] == found["ops"][0]["name"] == "grown"
    assert "First failure, on sample 2: exp 'grown' (line 5) overflows" in text
    assert "'twice' went in as [1, 12]" in text
    assert not found["outputs"][0]["finite"]


def test_the_error_of_parts_is_that_of_the_whole(tmp_path):
    """The first part loses `x`, and the second is exact on what it gets."""
    first, second = Program(), Program()
    up = first.op("add", ROW, x=first.input("x", ROW), y=np.float16(1024))
    first.output(first.op("sub", ROW, name="down", x=up, y=np.float16(1024)))
    x, down = second.input("x", ROW), second.input("down", ROW)
    second.output(second.op("add", ROW, name="y", x=x, y=down))
    parts = [first.save(tmp_path / "1.mlmodelc"), second.save(tmp_path / "2.mlmodelc")]
    found, _ = drift(tmp_path, parts, [{"x": [0.25] * 4}], status=1)
    assert {o["name"]: o["relative_error"] for o in found["outputs"]} == {"down": 1, "y": 0.5}


@pytest.mark.shared
@pytest.mark.parametrize(
    "workload",
    [
        "tts-decode",
        *(
            pytest.param(name, marks=pytest.mark.long)
            for name in ("llm-decode", "audio-100", "asr-decode", "whisper")
        ),
    ],
)
def test_no_false_alarm_on_a_reference_model(tmp_path, workload):
    prepare = [sys.executable, "-B", SHARED / "yardstick" / "yardstick.py", "prepare", workload]
    _, model, folder = subprocess.check_output(prepare, text=True).split()
    flags = ["--drift", f"--inputs={folder}/inputs.npz", f"--report={tmp_path}/r.json"]
    tool("mil-run", model, *flags, timeout=3600)
    assert json.loads((tmp_path / "r.json").read_text())["failures"] == []


def browse(page, expression):
    """The value of a JavaScript expression, once headless Chromium has drawn the page."""
    if os.environ.get("MIL_TOOLCHAIN", "debian") != "debian" and not shutil.which("chromium"):
        pytest.skip("needs Chromium, which only Debian's route installs")
    probe = f"<script>document.body.textContent = JSON.stringify({expression})</script></body>"
    page.write_text(page.read_text().replace("</body>", probe))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={page.parent}/profile", "--dump-dom"]
    dom = subprocess.run(
        [*command, page.as_uri()], capture_output=True, text=True, timeout=300, check=True
    ).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))


NAMES = '[...document.querySelectorAll("#all td:first-child")].map(cell => cell.textContent)'


def click(label):
    buttons = '[...document.querySelectorAll("th button")]'
    return f'({buttons}.find(b => b.textContent == "{label}").click(), {NAMES})'


def test_the_page_draws_and_sorts(tmp_path):
    page = tmp_path / "report.html"
    drift(tmp_path, [exponential(tmp_path)], [LARGE], f"--html={page}", status=1)
    assert not re.search(r"\b(src|href)=|url\(|@import", page.read_text())
    charts = '[...document.querySelectorAll("svg")].map(svg => svg.textContent)'
    label = "magnitude in fp32"
    drawn, plain, falling, rising = browse(
        page, f"[{charts}, {NAMES}, {click(label)}, {click(label)}]"
    )
    assert "tolerance" in drawn[0] and "65504" in drawn[1]
    assert plain == ["twice", "grown", "y"]
    assert falling == rising[::-1] == ["grown", "y", "twice"]


def test_the_page_opens_on_the_worst_ops_and_the_repair(tmp_path):
    page, model = tmp_path / "report.html", exponential(tmp_path)
    drift(tmp_path, [model], [LARGE], f"--html={page}", status=1)
    first = 'document.querySelector("td").textContent'
    worst, command = browse(page, f'[{first}, document.querySelector("#command").textContent]')
    assert worst == "grown"
    _, *arguments, _ = shlex.split(command)
    tool("mil-opt", *arguments, tmp_path / "repaired.mlmodelc")
    drift(tmp_path, [tmp_path / "repaired.mlmodelc"], [LARGE], status=0)


def test_names_stay_text_in_the_page(tmp_path):
    name = "</script><img src=x onerror=document.title=1><!--&amp;@DATA@"
    text = tool("mil-translate", exponential(tmp_path), "--import-mil").stdout
    model, page = tmp_path / "<b>m.mlir", tmp_path / "report.html"
    model.write_text(text.replace('"twice"', f'"{name}"'))
    flags = ["--random-inputs", "--engine=reference", f"--compare={model}", f"--html={page}"]
    tool("mil-run", model, *flags)
    seen = browse(page, f'[{NAMES}[0], document.title, document.querySelectorAll("img, b").length]')
    assert seen == [name, "<b>m.mlir against <b>m.mlir", 0]
