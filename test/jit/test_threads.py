"""Results have the same bits for any number of threads."""

import numpy as np
import pytest

from support import Program, Type, run


def large_ops():
    """Each kind of kernel, with enough work to be split, and extents that split unevenly."""
    p, rng = Program(), np.random.default_rng(0)

    def given(*shape):
        return p.input(f"in{len(p.inputs)}", rng.standard_normal(shape))

    def weight(*shape):
        return p.const(rng.standard_normal(shape), blob=True)

    def add(kind, rank, dtype="fp32", /, **arguments):
        p.output(p.op(kind, Type(dtype, [None] * rank), **arguments))

    x, image, w = given(301, 523), given(2, 16, 37, 41), weight(331, 523)
    add("linear", 2, x=x, weight=w)
    add("linear", 2, x=given(3, 523), weight=w)
    add("matmul", 2, x=x, y=x, transpose_x=True)
    add("conv", 4, x=image, weight=weight(35, 16, 3, 3), pad_type="same")
    add("conv", 4, x=image, weight=weight(16, 1, 3, 3), groups=16)
    for axes in [0], [1], [0, 1]:
        add("reduce_sum", 2, x=x, axes=axes, keep_dims=True)
    add("reduce_argmax", 1, "int32", x=x, axis=1)
    add("softmax", 2, x=x, axis=0)
    add("layer_norm", 2, x=x, axes=[1])
    keys = {"key": given(1, 9, 203, 40), "value": given(1, 9, 203, 40)}
    for queries in 1, 150:
        add("scaled_dot_product_attention", 4, query=given(1, 9, queries, 40), **keys)
    rows = p.input("rows", rng.integers(0, 9, 301))
    add("scatter", 2, data=x, indices=rows, updates=x, mode="add")
    add("gather", 2, x=x, indices=rows)
    return p


@pytest.mark.parametrize("precision", ["fp32", "fast"])
def test_large_ops_do_not_depend_on_the_thread_count(tmp_path, precision):
    p = large_ops()
    model = p.save(tmp_path / "m.mlmodelc")
    alone, *shared = (
        run(model, p.inputs, f"--precision={precision}", f"--threads={n}") for n in (1, 2, 3, 7)
    )
    for outputs in shared:
        assert [name for name in alone if alone[name].tobytes() != outputs[name].tobytes()] == []
