"""Installs the build, and builds docs/examples/out-of-tree against the installation alone."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from support import BUILD, ROOT

# A fixed folder, so that a second run compiles only what changed.
FOLDER = BUILD / "test" / "install"
PREFIX, EXAMPLE = FOLDER / "prefix", FOLDER / "example"
MODEL = ROOT / "docs" / "examples" / "rms-norm.mil"


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def built():
    shutil.rmtree(PREFIX, ignore_errors=True)
    call("cmake", "--install", BUILD, "--prefix", PREFIX)
    call(
        *["cmake", "-GNinja", "-S", ROOT / "docs" / "examples" / "out-of-tree", "-B", EXAMPLE],
        f"-DCMAKE_PREFIX_PATH={PREFIX}",
        f"-DCMAKE_CXX_COMPILER={os.environ.get('CXX', 'clang++-22')}",
    )
    call("cmake", "--build", EXAMPLE)


def assert_rewritten(text):
    assert "squares = square(x = x)" in text
    assert "y = mul(x = x, y = scale)" in text


def test_a_program_registers_its_pass_and_runs_the_model(tmp_path):
    printed = call(EXAMPLE / "rewrite-and-run", MODEL, tmp_path / "out.mil")
    last = 64 / np.sqrt(np.mean(np.arange(1, 65) ** 2))
    assert printed == f"y is tensor<fp16, [1, 64]> and ends with {last:.3}\n"
    assert_rewritten((tmp_path / "out.mil").read_text())


def test_the_installed_mil_opt_loads_the_pass():
    plugin = f"--load-pass-plugin={EXAMPLE / 'libuse-square.so'}"
    assert_rewritten(call(PREFIX / "bin/mil-opt", MODEL, plugin, "--use-square", "--export-mil"))


@pytest.mark.parametrize("tool", ["mil-opt", "mil-run", "mil-translate"])
def test_the_tools_use_the_installed_library(tool):
    assert f"libmil-mlir.so => {PREFIX}/" in call("ldd", PREFIX / "bin" / tool)
