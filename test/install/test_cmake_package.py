"""Installs the build, and builds the example, and each release's, against the installation."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from support import BUILD, ROOT

# A fixed folder, so that a second run compiles only what changed.
FOLDER = BUILD / "test" / "install"
PREFIX = FOLDER / "prefix"
HEADERS = PREFIX / "include" / "mil-mlir"
MODEL = ROOT / "docs" / "examples" / "rms-norm.mil"
RELEASES = sorted((ROOT / "test" / "compatibility" / "Inputs").iterdir())


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def installed():
    shutil.rmtree(PREFIX, ignore_errors=True)
    call("cmake", "--install", BUILD, "--prefix", PREFIX)


@pytest.fixture(
    scope="module", params=[ROOT / "docs" / "examples", *RELEASES], ids=lambda p: p.name
)
def example(request):
    folder = FOLDER / request.param.name
    call(
        *["cmake", "-GNinja", "-S", request.param / "out-of-tree", "-B", folder],
        f"-DCMAKE_PREFIX_PATH={PREFIX}",
        f"-DCMAKE_CXX_COMPILER={os.environ.get('CXX', 'clang++-22')}",
    )
    call("cmake", "--build", folder)
    return folder


def assert_rewritten(text):
    assert "squares = square(x = x)" in text
    assert "y = mul(x = x, y = scale)" in text


def test_a_program_registers_its_pass_and_runs_the_model(example, tmp_path):
    printed = call(example / "rewrite-and-run", MODEL, tmp_path / "out.mil")
    last = 64 / np.sqrt(np.mean(np.arange(1, 65) ** 2))
    assert printed == f"y is tensor<fp16, [1, 64]> and ends with {last:.3}\n"
    assert_rewritten((tmp_path / "out.mil").read_text())


def test_the_installed_mil_opt_loads_the_pass(example):
    plugin = f"--load-pass-plugin={example / 'libuse-square.so'}"
    assert_rewritten(call(PREFIX / "bin/mil-opt", MODEL, plugin, "--use-square", "--export-mil"))


@pytest.mark.parametrize("tool", ["mil-opt", "mil-run", "mil-translate"])
def test_the_tools_use_the_installed_library(tool):
    assert f"libmil-mlir.so => {PREFIX}/" in call("ldd", PREFIX / "bin" / tool)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_released_header_keeps_its_path(release):
    for header in (release / "headers.txt").read_text().split():
        for included in re.findall(
            r'#include "((?:dialect|lib|passes)/.*)"', (HEADERS / header).read_text()
        ):
            assert (HEADERS / included).is_file(), f"{header} includes {included}"


def test_a_later_version_serves_a_request_for_an_earlier_one(tmp_path):
    (version,) = PREFIX.rglob("mil-mlir-config-version.cmake")
    later = re.sub(r'(PACKAGE_VERSION) "[\d.]+"', r'\1 "3.4.0"', version.read_text(), count=1)
    (tmp_path / "later.cmake").write_text(later)
    script = tmp_path / "ask.cmake"
    script.write_text(
        "set(PACKAGE_FIND_VERSION 0.1)\n"
        "include(${CMAKE_CURRENT_LIST_DIR}/later.cmake)\n"
        'message(STATUS "${PACKAGE_VERSION} ${PACKAGE_VERSION_COMPATIBLE}")'
    )
    assert call("cmake", "-P", script) == "-- 3.4.0 TRUE\n"
