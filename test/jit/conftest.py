import functools
import subprocess

import pytest

from support import BUILD

# One CPU for each way of looking a palette up.
CPUS = ["native", "skylake-avx512", "x86-64-v3", "x86-64-v2"]


@functools.cache
def can_run(cpu):
    command = [BUILD / "bin" / "mil-run", "--demo", f"--cpu={cpu}"]
    errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    return f"code for '{cpu}'" not in errors


def flag_for(cpu):
    if not can_run(cpu):
        pytest.skip(f"this machine cannot run code for {cpu}")
    return f"--cpu={cpu}"


@pytest.fixture(params=CPUS)
def cpu(request):
    """A `--cpu` flag that this machine can run."""
    return flag_for(request.param)


@pytest.fixture(params=CPUS[:-1])
def integer_cpu(request):
    """The same, for a CPU on which `--precision=fast` multiplies many rows in integers."""
    if not can_run("x86-64-v3"):
        pytest.skip("this machine has no instruction for pairs of 16-bit products")
    return flag_for(request.param)


@pytest.fixture(autouse=True)
def _check_kernel_keys(monkeypatch):
    monkeypatch.setenv("MIL_CHECK_KERNEL_KEYS", "1")
