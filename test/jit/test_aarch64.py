"""Every kernel compiles for AArch64 with NEON. utils/aarch64.sh runs such code."""

import re

import numpy as np
import pytest

from support import ROOT, SHARED, sample, tool
from support.op_cases import op_tests

OP_TESTS = [
    pytest.param(test, variant, id=f"{name}-{variant.name}")
    for name, test in op_tests().items()
    for variant in test.variants
]


def compile_for_neon(model, *flags):
    text = tool("mil-run", model, "--cpu=apple-m1", "--emit=asm", *flags).stdout
    assert not re.search(r"%[re][a-ds][xip]|%[xyz]mm", text)
    return text


def assert_has_vector_products(text):
    assert re.search(r"\tfmla\tv\d+\.4s", text)


# A stride with no factor in common with the number of variants.
@pytest.mark.parametrize(("test", "variant"), sample(OP_TESTS, 5))
def test_op_cases(tmp_path, test, variant):
    with np.errstate(all="ignore"):
        model = test.build(variant).program.save(tmp_path / "m.mlmodelc")
    precision = f"--precision={variant.precision}"
    if "\tret\n" not in compile_for_neon(model, precision):
        # Constants and views need no kernel.
        assert not tool("mil-run", model, precision, "--emit=kernels").stdout


@pytest.mark.parametrize("precision", ["fp32", "fp16", "fast"])
def test_demo(precision):
    model = ROOT / "utils" / "demo" / "attention.mlmodelc"
    assert_has_vector_products(compile_for_neon(model, f"--precision={precision}"))


@pytest.mark.shared
@pytest.mark.parametrize("precision", ["fp32", pytest.param("fast", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("model", "function"),
    [
        ("tts-decoder", ""),
        ("audio-encoder", ""),
        ("asr-decoder", ""),
        ("whisper-encoder", ""),
        ("hybrid-llm", ""),
        pytest.param("hybrid-llm", "prefill4", marks=pytest.mark.long),
        pytest.param("hybrid-llm", "prefill16", marks=pytest.mark.long),
    ],
)
def test_reference_models(model, function, precision):
    flags = ["--random-weights", f"--function={function}", f"--precision={precision}"]
    assert_has_vector_products(compile_for_neon(SHARED / "models" / f"{model}.mil", *flags))
