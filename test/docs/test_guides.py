"""Runs the `console` blocks of the guides, and checks that they print what is shown."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, ROOT


def transcript(guide):
    blocks = re.findall(r"^```console\n(.*?)^```", guide.read_text(), re.M | re.S)
    return re.findall(r"^\$ ([^\n]*)\n(.*?)(?=^\$ |\Z)", "".join(blocks), re.M | re.S)


@pytest.mark.parametrize("guide", ["architecture.md", "nan.md", "neural-engine.md"])
def test_commands_print_what_the_guide_shows(tmp_path, guide):
    for folder in ("docs", "utils"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([str(BUILD / "bin"), str(Path(sys.executable).parent), os.defpath])
    steps = transcript(ROOT / "docs" / guide)
    assert steps
    for command, shown in steps:
        printed = subprocess.run(
            ["bash", "-c", f"{{ {command}; }} 2>&1"],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        ).stdout
        assert printed == shown, command
