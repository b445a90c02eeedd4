"""Follows the README's first screen on a small network."""

import numpy as np
import pytest

from support import optimize, relative_error, run
from support.calibration import Network
from support.guides import follow

pytest.importorskip("mil_mlir")


def test_the_first_screen(tmp_path):
    network = Network()
    optimize(network.save(tmp_path)[0], tmp_path / "Model.mlpackage")
    x = network.sample(99)
    np.savez(tmp_path / "in.npz", **x)

    outputs = follow("../README.md", tmp_path)["outputs"]

    expected = network.expected(x["x"])
    assert relative_error(outputs["y"], expected) < 2e-3
    assert relative_error(np.load(tmp_path / "out.npz")["y"], expected) < 2e-3
    assert 2e-3 < relative_error(run(tmp_path / "Small.mlpackage", x)["y"], expected) < 0.1
