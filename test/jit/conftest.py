from pathlib import Path

import pytest

# One CPU for each way of looking a palette up, with a feature that stands for it.
CPUS = {"native": "", "skylake-avx512": "avx512bw", "x86-64-v3": "avx2", "x86-64-v2": "sse4_2"}
# Those that have an instruction for pairs of 16-bit products.
INTEGER_CPUS = {"native": "avx2", "skylake-avx512": "avx512bw", "x86-64-v3": "avx2"}


def flag_for(name, feature):
    if feature not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this machine cannot run code for {name}")
    return f"--cpu={name}"


@pytest.fixture(params=CPUS)
def cpu(request):
    """A `--cpu` flag that this machine can run."""
    return flag_for(request.param, CPUS[request.param])


@pytest.fixture(params=INTEGER_CPUS)
def integer_cpu(request):
    """The same, for a CPU on which `--precision=fast` differs from fp32."""
    return flag_for(request.param, INTEGER_CPUS[request.param])


@pytest.fixture(autouse=True)
def _check_kernel_keys(monkeypatch):
    monkeypatch.setenv("MIL_CHECK_KERNEL_KEYS", "1")
