"""No op of the dialect goes without a test of its values."""

import re
import runpy
from pathlib import Path

import numpy as np

from support import BUILD


def test_every_op_has_a_case():
    headers = "".join(path.read_text() for path in (BUILD / "dialect" / "ops").glob("*.h.inc"))
    ops = set(re.findall(r'"mil\.(\w+)"', headers))
    assert len(ops) > 150

    tested = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        for test in runpy.run_path(str(path)).values():
            if callable(test) and hasattr(test, "build"):
                with np.errstate(all="ignore"):
                    text = test.build().program.text()
                tested |= set(re.findall(r"^(?:[^=\n(]* = )? *(\w+)\(", text, re.MULTILINE))
    # These two have no spelling in MIL.
    assert ops - tested == {"opaque", "yield"}
