"""The shared cases give their expected values in ONNX Runtime."""

import json
import tarfile

import numpy as np
import pytest

import mil_mlir
import onnx
from support import SHARED, sample
from support.onnx_runs import Session

pytestmark = pytest.mark.shared


def fault_of(case, output, precision):
    info = json.loads((case / "case.json").read_text())
    inputs = dict(np.load(case / "inputs.npz"))
    try:
        model = mil_mlir.load(case / info.get("model", "model.mlpackage"))
        model.save(output, onnx_precision=precision)
        onnx.checker.check_model(output, full_check=True)
        session = Session(output)
        for expected in info.get("expected_files", ["expected.npz"]):
            found = session.run(inputs)
            for name, want in np.load(case / expected).items():
                got = np.atleast_1d(found[name]).astype(float)
                assert got.shape == want.shape, name
                np.testing.assert_allclose(got, want, info["rtol"], info["atol"], err_msg=name)
            inputs |= {name: found[name] for name in info.get("states", [])}
    except Exception as error:  # The runtime's kinds share no other base.
        return " ".join(str(error).split())[:400]
    return None


def check(cases, output, precision):
    assert cases
    faults = {f"{c.parts[-3]}/{c.parts[-2]}": fault_of(c.parent, output, precision) for c in cases}
    assert {case: fault for case, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("precision", ["declared", "fp32"])
def test_traps_and_silero(tmp_path, precision):
    check(sorted((SHARED / "cases").rglob("case.json")), tmp_path / "m.onnx", precision)


@pytest.fixture(scope="module")
def apple_ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    with tarfile.open(SHARED / "cases" / "apple-ops.tar.xz") as archive:
        archive.extractall(folder)
    return sorted(folder.rglob("case.json"))


@pytest.mark.parametrize(("precision", "every"), [("declared", 2), ("fp32", 7)])
def test_apple_ops(tmp_path, apple_ops, precision, every):
    check(sample(apple_ops, every), tmp_path / "m.onnx", precision)
