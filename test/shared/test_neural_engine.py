"""The reference models, linted and prepared for the Neural Engine."""

import json
import shutil
import subprocess
import sys

import pytest

from support import BUILD, SHARED, optimize, tool

pytestmark = pytest.mark.shared

MODELS = ["tts-decoder", "audio-encoder", "asr-decoder", "whisper-encoder", "hybrid-llm"]


def text_of(name):
    return SHARED / "models" / f"{name}.mil"


def yardstick(*arguments):
    command = [sys.executable, "-B", SHARED / "yardstick" / "yardstick.py", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_whisper_has_no_linear_and_few_transposes():
    text = tool(
        "mil-opt", text_of("whisper-encoder"), "--mil-channels-first", "--export-mil"
    ).stdout
    layers = 32
    assert " = linear(" not in text
    assert " = matmul(" not in text
    assert text.count(" = einsum(") == layers * 20 * 2
    assert text.count(" = transpose(") <= layers + 2


def test_the_largest_model_gives_one_screen():
    report = tool("mil-opt", text_of("hybrid-llm"), "--mil-lint-ane").stdout
    assert "layout (453):" in report
    assert len(report.splitlines()) <= 30


@pytest.mark.parametrize("name", MODELS)
def test_no_fix_is_left_after_preparing(name):
    flags = ["--mil-prepare-ane", "--mil-lint-ane=json"]
    rules = json.loads(tool("mil-opt", text_of(name), *flags).stdout)["rules"]
    assert [rule["rule"] for rule in rules if rule["fix"]] == []
    assert not {"fp32", "layout", "heads"} & {rule["rule"] for rule in rules}


@pytest.mark.parametrize(
    "workload",
    [
        "tts-decode",
        "audio-100",
        *(
            pytest.param(workload, marks=pytest.mark.long)
            for workload in ["asr-decode", "llm-decode", "llm-prefill16", "whisper"]
        ),
    ],
)
def test_prepared_model_keeps_its_results(tmp_path, workload):
    model = next(word for word in yardstick("prepare", workload).split() if ".mlmodelc" in word)
    prepared = optimize(model, tmp_path / "prepared.mlmodelc", "--mil-prepare-ane")
    yardstick("check", workload, f"--mil-run={BUILD / 'bin' / 'mil-run'}", f"--model={prepared}")
    shutil.rmtree(prepared)
