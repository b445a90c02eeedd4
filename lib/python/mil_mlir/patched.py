"""Runs a script or a module unchanged, after `patch_coremltools()`.

python -m mil_mlir.patched script.py ARGUMENTS
python -m mil_mlir.patched -m pytest ARGUMENTS
"""

import runpy
import sys
from pathlib import Path

from . import patch_coremltools


def main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    sys.argv = sys.argv[2 if is_module else 1 :]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(__doc__)
    patch_coremltools()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
