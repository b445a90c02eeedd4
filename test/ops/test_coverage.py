"""No op of the dialect goes without a test of its values."""

import re
import runpy
from pathlib import Path

import numpy as np

from support.models import dialect_ops


def test_every_op_has_a_case():
    tested = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        for test in runpy.run_path(str(path)).values():
            if callable(test) and hasattr(test, "build"):
                with np.errstate(all="ignore"):
                    text = test.build().program.text()
                tested |= set(re.findall(r"^(?:[^=\n(]* = )? *(\w+)\(", text, re.MULTILINE))
    assert dialect_ops() - tested == set()
