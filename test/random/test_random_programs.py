"""Runs mil-random-programs: for about a minute, or in full under MIL_LONG_CHECKS=1."""

import subprocess

import pytest

from support import BUILD, LONG_CHECKS


@pytest.mark.parametrize(
    ("checks", "sampled", "whole"), [("passes,round-trips", 3000, 50000), ("jit", 250, 3000)]
)
def test_every_program_passes(checks, sampled, whole):
    count = whole if LONG_CHECKS else sampled
    program = BUILD / "bin" / "mil-random-programs"
    failures = BUILD / "random-failures"
    result = subprocess.run(
        [program, f"--check={checks}", f"--count={count}", "-o", failures],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout == f"{count} programs, 0 failed\n", result.stdout + result.stderr
    assert result.returncode == 0
