from pathlib import Path

import pytest

# One CPU for each way of looking a palette up, with a feature that stands for it.
CPUS = {"native": "", "skylake-avx512": "avx512bw", "x86-64-v3": "avx2", "x86-64-v2": "sse4_2"}


@pytest.fixture(params=CPUS)
def cpu(request):
    """A `--cpu` flag that this machine can run."""
    if CPUS[request.param] not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this machine cannot run code for {request.param}")
    return f"--cpu={request.param}"


@pytest.fixture(autouse=True)
def _check_kernel_keys(monkeypatch):
    monkeypatch.setenv("MIL_CHECK_KERNEL_KEYS", "1")
