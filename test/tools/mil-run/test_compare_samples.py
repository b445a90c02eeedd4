"""--compare on many samples, and its figures, against NumPy."""

import json

import numpy as np
import pytest

from support import Program, relative_error, tool
from support.calibration import noise, save_samples

X = np.stack([noise(seed, 5, 3000) * scale for seed, scale in enumerate((1, 3, 2))])
BENT = X + np.float32(0.3) * np.sin(X)


def compare(folder, *flags, name="y", last="identity", status=0):
    models = []
    for bend in (0.0, 0.3):
        p = Program()
        x = p.input("x", X[0])
        bent = p.op("add", x, name="bent", x=x, y=p.op("mul", x, x=p.op("sin", x, x=x), y=bend))
        p.output(p.op(last, x, name=name, x=bent))
        models.append(p.save(folder / f"{bend}.mlmodelc"))
    samples, report = save_samples(folder / "samples", ({"x": x} for x in X)), folder / "r.json"
    flags = (f"--compare={models[1]}", f"--inputs={samples}", f"--report={report}", *flags)
    done = tool("mil-run", models[0], *flags, "--engine=reference", status=status)
    return json.loads(report.read_text()) if report.exists() else done.stderr


def test_samples_count_together_and_the_worst_decides(tmp_path):
    found = compare(tmp_path)
    (y,), got, want = found["outputs"], np.float64(BENT), np.float64(X)
    assert found["samples"] == 3 and found["values"] == [] and "kl" not in y
    assert y["relative_error"] == pytest.approx(relative_error(got, want), rel=1e-5)
    assert y["psnr"] == pytest.approx(
        10 * np.log10(abs(want).max() ** 2 / np.mean((got - want) ** 2))
    )
    assert y["cosine"] == pytest.approx(
        (got * want).sum() / np.linalg.norm(got) / np.linalg.norm(want)
    )
    worst = relative_error(got[0], want[0])
    assert (y["worst_sample"], y["worst_relative_error"]) == (0, pytest.approx(worst, rel=1e-5))
    assert y["relative_error"] < 0.9 * worst
    compare(tmp_path, f"--tolerance={0.9 * worst}", status=1)

    values = {v["name"]: v["relative_error"] for v in compare(tmp_path, "--inner-values")["values"]}
    assert values["bent"] == pytest.approx(worst, rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "options"),
    [([], {"name": "lm_logits"}), (["--logits=y"], {}), ([], {"last": "softmax"})],
)
def test_divergence_and_top_1(tmp_path, flags, options):
    (y,) = compare(tmp_path, *flags, **options)["outputs"]
    p, q = (np.exp(z) / np.exp(z).sum(-1, keepdims=True) for z in map(np.float64, (X, BENT)))
    assert y["kl"] == pytest.approx((p * np.log(p / q)).sum(-1).mean(), rel=1e-3)
    assert y["top1"] == 1  # The bend keeps the order.


def test_top_1_counts_the_rows_that_change(tmp_path):
    p = Program()
    p.output(p.op("identity", X[0], name="logits", x=p.input("x", X[0])))
    expected = X[0].copy()
    expected[:2] *= -1
    np.savez(tmp_path / "in.npz", **p.inputs)
    np.savez(tmp_path / "ref.npz", logits=expected)
    flags = (
        f"--inputs={tmp_path / 'in.npz'}",
        f"--expect={tmp_path / 'ref.npz'}",
        "--engine=reference",
    )
    assert "60.0%" in tool("mil-run", p.save(tmp_path / "m.mlmodelc"), *flags, status=1).stdout


def test_logits_must_name_an_output(tmp_path):
    assert "matches none of the outputs: y" in compare(tmp_path, "--logits=z", status=1)
