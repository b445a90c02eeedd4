"""Follows docs/compression.md on a small network."""

import pytest

from support import optimize, relative_error, run
from support.calibration import Network, save_samples
from support.guides import follow

pytest.importorskip("mil_mlir")


def test_the_guide(tmp_path):
    network = Network()
    optimize(network.save(tmp_path)[0], tmp_path / "Model.mlpackage")
    save_samples(tmp_path / "unseen", map(network.sample, (98, 99)))
    follow("compression.md", tmp_path)

    x = network.sample(99)
    errors = {
        name: relative_error(run(tmp_path / f"{name}.mlpackage", x)["y"], network.expected(x["x"]))
        for name in ("Six", "Int8", "Palettized", "Int4", "Close", "Again", "W8A8", "Edited")
    }
    assert all(0 < error < 0.06 for error in errors.values()), errors
    assert errors["Edited"] < errors["Again"] == errors["Close"]
    assert (tmp_path / "report.html").exists()
