"""The shared cases and the reference models, through the scripts that come with them."""

import subprocess
import sys
import tarfile

import pytest

from support import BUILD, LONG_CHECKS, SHARED

pytestmark = pytest.mark.shared

ROUTES = {
    "jit": [],
    "reference": ["--flag=--engine=reference"],
    "optimized-mlmodelc": ["--opt=--mil-optimize", "--via=mlmodelc"],
    "optimized-mlpackage": ["--opt=--mil-optimize", "--via=mlpackage"],
}


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


def script(name, *arguments):
    command = [sys.executable, "-B", SHARED / "yardstick" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def apple_ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    with tarfile.open(SHARED / "cases" / "apple-ops.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("route", ROUTES)
def test_traps_and_silero(route):
    script("cases.py", SHARED / "cases", f"--bin={BUILD / 'bin'}", *ROUTES[route])


# Strides with no common factor, so that the routes sample different cases.
@pytest.mark.parametrize(("route", "every"), list(zip(ROUTES, [5, 7, 17, 19], strict=True)))
def test_apple_ops(apple_ops, route, every):
    stride = f"--every={1 if LONG_CHECKS else every}"
    script("cases.py", apple_ops, f"--bin={BUILD / 'bin'}", stride, *ROUTES[route])


def check(workload, *flags):
    script("yardstick.py", "check", workload, f"--mil-run={BUILD / 'bin' / 'mil-run'}", *flags)


@pytest.mark.parametrize(
    "workload",
    [
        *["tts-decode", "llm-decode", "audio-100", "asr-decode"],
        *long("llm-prefill4", "llm-prefill16", "audio-1000", "whisper"),
    ],
)
def test_workload_on_the_jit(workload):
    check(workload)


@pytest.mark.parametrize(
    "workload",
    ["tts-decode", *long("llm-decode", "llm-prefill4", "llm-prefill16", "audio-100", "asr-decode")],
)
def test_workload_on_the_reference(workload):
    check(workload, "--flag=--engine=reference")
