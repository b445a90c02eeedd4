"""The commands of a pip installation. They stand apart, so as not to load NumPy and the module."""

import os
import signal
import sys
from functools import partial
from pathlib import Path


def _become(tool: str) -> None:
    # Python ignores this signal, and the tool would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).parents[1] / "mil_mlir" / "bin" / tool, [tool, *sys.argv[1:]])


opt = partial(_become, "mil-opt")
run = partial(_become, "mil-run")
translate = partial(_become, "mil-translate")
