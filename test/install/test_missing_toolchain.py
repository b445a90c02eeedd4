"""A build on a machine without MLIR ends in one message, which says what to install."""

import shutil
import subprocess

from support import ROOT


def test_one_message_names_the_ways_to_get_mlir(tmp_path):
    # Every search is confined to an empty folder.
    hidden = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    command = [shutil.which("cmake"), "-S", ROOT, "-B", tmp_path / "build", *hidden]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.count("CMake Error at") == 1
    assert "utils/install-deps.sh" in done.stderr
    assert "environment.yml" in done.stderr
