"""What utils/aarch64.sh asks of the cross-built tools, on the CPU that QEMU_CPU names."""

import os

import numpy as np
import pytest

from support import ENGINES, ROOT, Program, Type, tool
from support.op_cases import op_tests

HAS_DOT_PRODUCTS = {"cortex-a53": False, "neoverse-n1": True}[os.environ["QEMU_CPU"]]
# An emulated compiler is slow, so each test runs in one variant, and on one of the two CPUs. The
# check of the kernels runs them all on both.
OP_TESTS = [
    pytest.param(test, test.variants[index % len(test.variants)], id=name)
    for index, (name, test) in enumerate(op_tests().items())
][HAS_DOT_PRODUCTS::2]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("test", "variant"), OP_TESTS)
def test_op_cases(tmp_path, test, variant, engine):
    test(tmp_path, engine, variant)


def test_fast_uses_the_dot_products_that_it_finds(tmp_path):
    p = Program()
    x = p.input("x", np.ones((1, 64), np.float16))
    codes = {"data": np.ones((8, 64), np.int8), "scale": np.ones((8, 1), np.float16)}
    weight = p.op("constexpr_blockwise_shift_scale", Type("fp16", (8, 64)), **codes)
    p.output(p.op("linear", Type("fp16", (1, 8)), x=x, weight=weight))
    done = tool("mil-run", p.save(tmp_path / "m.mlmodelc"), "--precision=fast", "--emit=asm")
    assert ("sdot" in done.stdout) == HAS_DOT_PRODUCTS


def test_a_cpu_with_more_features_is_refused():
    model = ROOT / "utils" / "demo" / "attention.mlmodelc"
    flags = "--random-inputs", "--cpu=neoverse-n1"
    done = tool("mil-run", model, *flags, status=0 if HAS_DOT_PRODUCTS else 1)
    assert ("which this machine lacks" in done.stderr) != HAS_DOT_PRODUCTS


def test_a_graph_keeps_letters_past_ascii(tmp_path):
    """`char` is unsigned here."""
    p = Program()
    x = p.input("x", np.ones(2, np.float32))
    p.output(p.op("future_op", Type("fp32", (2,)), x=x, note="café"))
    assert "café" in tool("mil-opt", p.save(tmp_path / "m.mlmodelc"), "--mil-print-graph").stdout
