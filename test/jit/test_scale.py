"""Long programs, and those whose values double at each level, compile in linear time."""

import numpy as np
import pytest

from support import LONG_CHECKS, Program, Type, run, tool

LENGTH = 100_000 if LONG_CHECKS else 3_000
LEVELS = 60
X = np.float32([1, 2, 3, 4])


def result(p, folder, value):
    p.output(value)
    return run(p.save(folder / "m.mlmodelc"), p.inputs)[value.name]


LINKS = {
    "add": lambda p, x, y: p.op("add", x, x=x, y=y),
    "reverse": lambda p, x, _: p.op("reverse", x, x=x),
    "reduce_max": lambda p, x, _: p.op("maximum", x, x=x, y=p.op("reduce_min", 0.0, x=x)),
    "slice_update": lambda p, x, y: p.op("slice_update", x, x=x, update=y, begin=[1], end=[2]),
}


@pytest.mark.parametrize("kind", LINKS)
def test_a_long_chain(tmp_path, kind):
    p = Program()
    x, y = p.input("x", X), p.input("y", [1.0])
    for _ in range(LENGTH):
        x = LINKS[kind](p, x, y)
    expected = {"add": X + LENGTH, "slice_update": [1, 1, 3, 4]}.get(kind, X)
    assert (result(p, tmp_path, x) == expected).all()


def test_a_long_chain_of_list_writes(tmp_path):
    p = Program()
    x = p.input("x", X)
    ls = p.op("make_list", "list<tensor<fp32, [4]>, 1>", init_length=1, elem_shape=[p.const(4)])
    for _ in range(LENGTH):
        ls = p.op("list_write", ls, ls=ls, index=0, value=x)
    assert (result(p, tmp_path, p.op("list_read", x, ls=ls, index=0)) == X).all()


def test_many_reductions_wait_at_once(tmp_path):
    p = Program()
    x = p.input("x", X)
    sums = [p.op("reduce_sum", X[:1], x=x, keep_dims=True) for _ in range(LENGTH)]
    joined = p.op("concat", Type("fp32", [LENGTH]), values=sums, axis=0)
    assert (result(p, tmp_path, joined) == 10).all()


def test_each_value_is_used_twice(tmp_path):
    p = Program()
    x = p.input("x", X)
    for _ in range(LEVELS):
        x = p.op("add", x, x=x, y=p.op("reverse", x, x=x))
    assert (result(p, tmp_path, x) == 5 * 2.0 ** (LEVELS - 1)).all()


@pytest.mark.parametrize("flatten", ["reshape", "flatten2d"])
def test_a_flexible_extent_is_squared_again_and_again(tmp_path, flatten):
    p = Program()
    row = Type("fp32", [1, None])
    x = p.input("x", [[1.0]], row.shape)
    for _ in range(LEVELS):
        square = p.op("matmul", Type("fp32", [None, None]), x=x, y=x, transpose_x=True)
        x = p.op(
            flatten, row, x=square, **{"shape": [1, -1]} if flatten == "reshape" else {"axis": 0}
        )
    assert result(p, tmp_path, x).tolist() == [[1]]


def test_a_shape_is_joined_to_itself_again_and_again(tmp_path):
    p = Program()
    x = p.op("shape", Type("int32", [1]), x=p.input("x", X, [None]))
    for _ in range(40):
        x = p.op("concat", Type("int32", [None]), values=[x, x], axis=0)
    p.output(x)
    model = p.save(tmp_path / "m.mlmodelc")
    assert (
        "--max-allocation" in tool("mil-run", model, "--emit=kernels", status=1, timeout=60).stderr
    )


@pytest.mark.parametrize("extent", [7, 1001])
def test_powers_of_an_extent_wrap(tmp_path, engine, extent):
    p = Program()
    n = p.op("shape", Type("int32", [1]), x=p.input("x", np.ones(extent, np.float32), [None]))
    cases = {"eighth": (n, 8), "long": (n, 1000), "base": (3, n), "both": (n, n)}
    p.output(*(p.op("pow", n, name, x=x, y=y) for name, (x, y) in cases.items()))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, engine=engine)
    for name, operands in cases.items():
        base, exponent = (extent if operand is n else operand for operand in operands)
        assert got[name].view(np.uint32) == pow(base, exponent, 2**32), name
