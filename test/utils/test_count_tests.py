"""The line that ends utils/test.sh must never hide a failure."""

import subprocess
import sys

import pytest

from support import ROOT

CLEAN = "<testsuite><testcase/><testcase/><testcase><skipped/></testcase></testsuite>"
BROKEN = "<testsuite><testcase><failure/></testcase><testcase><error/></testcase></testsuite>"


@pytest.mark.parametrize(
    ("report", "status", "line"),
    [
        (CLEAN, 0, "2 passed, 0 failed, 1 skipped"),
        (CLEAN, 139, "2 passed, 1 failed, 1 skipped"),
        (BROKEN, 1, "0 passed, 2 failed, 0 skipped"),
        ("<testsuite", 0, "0 passed, 1 failed, 0 skipped"),
    ],
)
def test_counts(tmp_path, report, status, line):
    (tmp_path / "r.xml").write_text(report)
    command = [sys.executable, ROOT / "utils" / "count_tests.py", tmp_path / "r.xml", str(status)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == line + "\n"
    assert done.returncode == (0 if " 0 failed" in line else 1)
