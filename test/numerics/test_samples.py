"""The samples that mil-opt takes are checked as mil-run's inputs are."""

import numpy as np
import pytest

from support import Program, tool

PASSES = ["--mil-lint-ane=inputs=", "--mil-cast-fp16=inputs=", "--mil-stabilize-fp16=inputs="]


def complaint(folder, arrays, flag, *flags, status=1):
    p = Program()
    count = p.op("identity", [1], x=p.input("count", [1]))
    number = p.op("cast", [1.0], x=count, dtype="fp32")
    p.output(p.op("abs", number, x=number))
    total = np.float16([0])
    p.output(p.op("read_state", total, input=p.state("total", total)))
    np.savez(folder / "in.npz", **arrays)
    flags = (f"{flag}{folder / 'in.npz'}", *flags, "-o", "/dev/null")
    return tool("mil-opt", p.save(folder / "m.mlmodelc"), *flags, status=status).stderr


@pytest.mark.parametrize(
    "flags",
    [*([flag] for flag in PASSES), ["--inputs=", "--mil-verify-numerics", "--mil-optimize"]],
)
def test_an_integer_must_fit(tmp_path, flags):
    message = complaint(tmp_path, {"count": [2**32 + 1]}, *flags)
    assert "input 'count' holds 4294967297 at element 0, which does not fit int32" in message


@pytest.mark.parametrize("flag", PASSES)
def test_a_missing_input_lists_the_inputs(tmp_path, flag):
    message = complaint(tmp_path, {"cuont": [1]}, flag)
    assert "count: tensor<int32, [1]>\n  total: state<tensor<fp16, [1]>>" in message


@pytest.mark.parametrize("flag", PASSES)
def test_a_misspelt_state_gets_a_warning(tmp_path, flag):
    warning = "'totl' is not an input, and state 'total' starts as zeros"
    assert warning in complaint(tmp_path, {"count": [1], "totl": [1]}, flag, status=0)
    assert "not an input" not in complaint(tmp_path, {"count": [1]}, flag, status=0)
