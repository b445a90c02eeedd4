"""Runs mil-random-programs: for about a minute, or in full under MIL_LONG_CHECKS=1."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from support import BUILD, LONG_CHECKS, tool
from support.containers import loader_faults
from support.models import dialect_ops


@pytest.mark.parametrize(
    ("flags", "sampled", "whole", "floors"),
    [
        ("", 3000, 50000, {"passes": 0.95, "round-trips": 1, "splits": 0.2}),
        ("", 250, 3000, {"jit": 1}),
        ("", 600, 5000, {"onnx": 0.9}),
        ("--mutants", 1500, 20000, {"passes": 0.3, "round-trips": 0.3, "splits": 0}),
        ("--mutants", 600, 5000, {"onnx": 0}),
        ("--mutants", 150, 3000, {"jit": 0.3}),
    ],
)
def test_every_program_passes(flags, sampled, whole, floors):
    """`floors` has the checks, and the least share of programs whose numbers each compares."""
    count = whole if LONG_CHECKS else sampled
    arguments = [*flags.split(), f"--check={','.join(floors)}", f"--count={count}"]
    if "onnx" in floors:
        judge = [sys.executable, str(Path(__file__).with_name("onnx_judge.py"))]
        arguments.append(f"--onnx-judge={shlex.join(judge)}")
    done = tool("mil-random-programs", *arguments, "-o", BUILD / "random-failures", timeout=7200)
    assert done.stdout == f"{count} programs, 0 failed\n"
    compared = dict(re.findall(r"([\w-]+): compared the numbers of (\d+)", done.stderr))
    for check, share in floors.items():
        assert int(compared.get(check, 0)) >= share * count, check


def test_coremltools_loads_what_passes_and_splits_make(tmp_path):
    count = 600 if LONG_CHECKS else 40
    flags = ["--check=passes,splits", f"--count={count}", f"--save-results={tmp_path}"]
    tool("mil-random-programs", *flags, "-o", BUILD / "random-failures", timeout=7200)
    # coremltools refuses some valid programs, and then what is made of them.
    sources = [s for s in tmp_path.glob("*/source.mlpackage") if not loader_faults(s)]
    assert len(sources) >= count / 2
    results = [result for source in sources for result in source.parent.glob("[0-9]*")]
    faults = {str(result): loader_faults(result, excuse_folding=True) for result in results}
    assert {result: found for result, found in faults.items() if found} == {}


def test_every_op_turns_up():
    text = tool("mil-random-programs", "--print", "--count=3000").stdout
    assert dialect_ops() - set(re.findall(r" (\w+)\(", text)) == set()
    assert "state<" in text
    assert "[?, " in text
