"""No op of the dialect goes without a test of its values."""

import re

import numpy as np

from support.models import dialect_ops
from support.op_cases import op_tests


def test_every_op_has_a_case():
    tested = set()
    for test in op_tests().values():
        with np.errstate(all="ignore"):
            text = test.build().program.text()
        tested |= set(re.findall(r"^(?:[^=\n(]* = )? *(\w+)\(", text, re.MULTILINE))
    assert dialect_ops() - tested == set()
