"""The JIT's own elementary functions, against NumPy in fp64 over all of fp32."""

import numpy as np
import pytest

from support.program import Program
from support.tools import run, tool

rng = np.random.default_rng(0)
SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, 3.4e38, 2**20, 89, -89.4])
ARGUMENTS = np.concatenate(
    [
        SPECIAL,
        np.frombuffer(rng.bytes(4 * 20_000), np.float32),
        np.float32(rng.uniform(-1, 1, 20_000)),
        np.float32(rng.uniform(-160, 160, 20_001)),
        # Where the sine or the cosine nearly cancels.
        np.float32(rng.integers(660_000, size=20_000) * np.pi / 2),
    ]
)
FUNCTIONS = {
    **{kind: getattr(np, kind) for kind in ("sin", "cos", "tan", "sinh", "cosh", "exp2")},
    **{f"a{kind}": getattr(np, f"arc{kind}") for kind in ("sin", "cos", "tan")},
}


def assert_within_ulps(got, want, most, what):
    rounded = want.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite], what)
    assert (np.signbit(got) == np.signbit(rounded))[finite].all(), what
    units = abs(got - want)[finite] / np.spacing(np.minimum(abs(rounded[finite]), 3e38))
    assert units.max() <= most, what


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def test_unary_functions(tmp_path, cpu):
    p = Program()
    x = p.input("x", ARGUMENTS)
    p.output(*(p.op(kind, ARGUMENTS, name=f"y_{kind}", x=x) for kind in FUNCTIONS))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu)
    for kind, function in FUNCTIONS.items():
        assert_within_ulps(got[f"y_{kind}"], function(ARGUMENTS.astype(float)), 5, kind)


def test_powers(tmp_path, cpu):
    whole = np.mgrid[1:16, 0:7].reshape(2, -1)
    pairs = [
        whole,
        np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1)),
        [abs(ARGUMENTS), rng.standard_normal(ARGUMENTS.size)],
        [rng.uniform(0.999, 1.001, 999), rng.uniform(-1e5, 1e5, 999)],
        [rng.uniform(-4, 4, 999), rng.integers(-20, 20, 999)],
    ]
    x, y = np.concatenate(pairs, axis=1).astype(np.float32)
    p = Program()
    p.output(p.op("pow", x, name="z", x=p.input("x", x), y=p.input("y", y)))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu)["z"]
    assert_within_ulps(got, x.astype(float) ** y.astype(float), 1, "pow")
    np.testing.assert_array_equal(got[: whole.shape[1]], whole[0] ** whole[1])


def test_ops_that_differ_in_a_scalar_share_a_kernel(tmp_path):
    x, n = np.float32([-9, -0.3, 0, 0.3, 9, np.nan, np.inf]), np.int32([-7, 0, 5])
    p, want = Program(), {}
    floats, integers = p.input("x", x), p.input("n", n)
    for k in range(2, 6):
        want |= {f"a{k}": x * np.float32(k / 7), f"b{k}": x.clip(-k, k + 0.5), f"c{k}": n + k}
        p.output(
            p.op("mul", x, name=f"a{k}", x=floats, y=np.float32(k / 7)),
            p.op("clip", x, name=f"b{k}", x=floats, alpha=np.float32(-k), beta=np.float32(k + 0.5)),
            p.op("add", n, name=f"c{k}", x=integers, y=np.int32(k)),
        )
    model = p.save(tmp_path / "m.mlmodelc")
    assert "with 3 kernels" in tool("mil-run", model, "--emit=plan").stdout
    np.testing.assert_equal(run(model, p.inputs), want)
