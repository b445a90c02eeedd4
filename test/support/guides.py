"""Follows a guide whose steps are its `bash` and `python` blocks."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from .tools import BUILD, ROOT


def follow(guide: str, folder: Path) -> dict[str, Any]:
    """Runs the steps in `folder`, and gives the variables that the Python ones set."""
    text = (ROOT / "docs" / guide).read_text()
    path = os.pathsep.join([str(BUILD / "bin"), os.defpath])
    variables: dict[str, Any] = {}
    with contextlib.chdir(folder):
        for language, step in re.findall(r"^```(bash|python)\n(.*?)^```", text, re.M | re.S):
            if language == "python":
                exec(step, variables)
            else:
                subprocess.run(["bash", "-ec", step], env={**os.environ, "PATH": path}, check=True)
    return variables
