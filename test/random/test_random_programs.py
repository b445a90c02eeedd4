"""Runs mil-random-programs: for about a minute, or in full under MIL_LONG_CHECKS=1."""

import re

import pytest

from support import BUILD, LONG_CHECKS, tool
from support.models import dialect_ops


@pytest.mark.parametrize(
    ("flags", "sampled", "whole"),
    [
        ("--check=passes,round-trips", 3000, 50000),
        ("--check=jit", 250, 3000),
        ("--check=passes,round-trips --mutants", 1500, 20000),
        ("--check=jit --mutants", 150, 3000),
    ],
)
def test_every_program_passes(flags, sampled, whole):
    count = whole if LONG_CHECKS else sampled
    arguments = [*flags.split(), f"--count={count}", "-o", BUILD / "random-failures"]
    done = tool("mil-random-programs", *arguments, timeout=7200)
    assert done.stdout == f"{count} programs, 0 failed\n"


def test_every_op_turns_up():
    text = tool("mil-random-programs", "--print", "--count=3000").stdout
    assert dialect_ops() - set(re.findall(r" (\w+)\(", text)) == set()
    assert "state<" in text
    assert "[?, " in text
