"""The model of utils/demo.sh."""

import runpy

from support import ROOT, optimize, relative_error, run

DEMO = ROOT / "utils" / "demo"


def test_the_script_makes_the_model_that_is_committed(tmp_path):
    made = runpy.run_path(DEMO / "make_model.py")["build"]().save(tmp_path)
    for file in ("model.mil", "weights/weight.bin"):
        assert (made / file).read_bytes() == (DEMO / "attention.mlmodelc" / file).read_bytes()


def test_optimizing_merges_its_attention_and_keeps_its_result(tmp_path):
    model = DEMO / "attention.mlmodelc"
    optimized = optimize(model, tmp_path / "m.mlmodelc", "--mil-optimize")
    assert "scaled_dot_product_attention" in (optimized / "model.mil").read_text()
    expected = run(model, {}, "--random-inputs", engine="reference")["y"]
    assert relative_error(run(optimized, {}, "--random-inputs")["y"], expected) < 5e-3
