"""Extents that are huge, that are 0, or that turn out to be impossible."""

import numpy as np
import pytest

from support import Program, Type, run, tool

rng = np.random.default_rng(0)
INT32_MAX = 2**31 - 1


def flexible(rank, dtype="fp32"):
    return Type(dtype, [None] * rank)


def results(p, folder, *flags, engine="jit"):
    return run(p.save(folder / "m.mlmodelc"), p.inputs, *flags, engine=engine)


def refusal(p, folder, *flags):
    np.savez(folder / "in.npz", **p.inputs)
    model = p.save(folder / "m.mlmodelc")
    inputs = f"--inputs={folder / 'in.npz'}"
    return tool("mil-run", model, inputs, *flags, status=1, timeout=60).stderr


@pytest.fixture(params=["constant", "input", "computed"])
def vector(request):
    """Gives two equal integers, known when the function is lowered, run or planned."""

    def make(p, number):
        if request.param == "computed":
            return p.op("fill", Type("int32", [2]), shape=[2], value=number)
        return p.input("v", [number] * 2) if request.param == "input" else [number] * 2

    return make


def test_a_value_that_is_never_stored_meets_the_limit(tmp_path, engine, vector):
    p = Program()
    big = p.op("tile", flexible(2), "big", x=p.input("x", [[1.0]]), reps=vector(p, 2**23))
    p.output(p.op("reduce_sum", Type("fp32"), x=big))
    message = refusal(p, tmp_path, f"--engine={engine}")
    assert "tile 'big'" in message
    assert "--max-allocation" in message


@pytest.mark.parametrize("shape", [None, [None] * 3], ids=["static", "flexible"])
def test_an_empty_axis_does_not_excuse_the_others(tmp_path, shape):
    p = Program()
    x = p.input("x", np.empty((2**24, 2**24, 0), np.float32), shape)
    p.output(p.op("cumsum", x, x=x, axis=2))
    assert "--max-allocation" in refusal(p, tmp_path)


def test_the_limit_is_met_exactly(tmp_path):
    p = Program()
    x = p.op("tile", flexible(2), x=p.input("x", [[1.0]]), reps=p.input("reps", [512, 512]))
    p.output(p.op("reduce_sum", Type("fp32"), "y", x=x))
    assert results(p, tmp_path, f"--max-allocation={2**20}")["y"] == 2**18
    assert "--max-allocation" in refusal(p, tmp_path, f"--max-allocation={2**20 - 1}")


def test_an_impossible_extent_reaches_no_kernel(tmp_path, engine, vector):
    p = Program()
    begin = p.op("fill", Type("int32", [2]), shape=[2], value=0)
    size = p.op("mul", Type("int32", [2]), x=vector(p, -5), y=[1, 0])
    size = p.op("add", size, x=size, y=[0, 8])
    x = p.input("x", np.ones((8, 8), np.float32))
    rows = p.op("slice_by_size", Type("fp32", [None, 8]), "bad", x=x, begin=begin, size=size)
    p.output(p.op("matmul", rows, x=rows, y=rng.random((8, 8))))
    assert "slice_by_size 'bad'" in refusal(p, tmp_path, f"--engine={engine}")


@pytest.mark.parametrize("known", ["begin", "size"])
def test_a_weight_is_not_packed_from_outside_itself(tmp_path, engine, known):
    p = Program()
    x = p.input("x", [[1.0] * 8])
    rows = 2**24 if known == "size" else 8
    begin = p.op("fill", Type("int32", [2]), shape=[2], value=0 if known == "size" else 2**27)
    bounds = {"begin": begin, "size": p.input("size", [8, 8])}
    part = p.op("slice_by_size", Type("fp32", [rows, 8]), "bad", x=rng.random((8, 8)), **bounds)
    p.output(p.op("matmul", Type("fp32", [1, rows]), x=x, y=part, transpose_y=True))
    assert "slice_by_size 'bad'" in refusal(p, tmp_path, f"--engine={engine}")


@pytest.mark.parametrize("rows", [2, 40])
def test_a_weight_is_repeated_for_a_flexible_number_of_columns(tmp_path, rows):
    p = Program()
    x, w = rng.random((rows, 8), np.float32), rng.random((8, 1), np.float32)
    count = p.op("shape", Type("int32", [1]), x=p.input("like", np.zeros(70), [None]))
    reps = p.op("concat", Type("int32", [2]), values=[p.const([1]), count], axis=0)
    wide = p.op("tile", Type("fp32", [8, None]), x=w, reps=reps)
    p.output(p.op("matmul", Type("fp32", [rows, None]), "y", x=p.input("x", x), y=wide))
    np.testing.assert_allclose(results(p, tmp_path)["y"], x @ np.tile(w, 70), rtol=1e-5)


def test_packed_weights_meet_the_limit(tmp_path):
    p = Program()
    # A depth of 2 is padded to a whole chunk.
    x, w = rng.random((512, 1, 2), np.float32), rng.random((512, 2, 4), np.float32)
    p.output(p.op("matmul", x @ w, x=p.input("x", x), y=p.const(w, blob=True)))
    assert "--max-allocation" in refusal(p, tmp_path, f"--max-allocation={w.nbytes}")


def longer_than_int32(p):
    """Sevens, which take no memory."""
    x = p.op("tile", flexible(2, "fp16"), x=p.input("x", np.float16([[7]])), reps=[2**30 + 1, 2])
    return p.op("reshape", flexible(1, "fp16"), x=x, shape=[-1])


def test_int32_indices_reach_into_an_axis_that_is_longer(tmp_path):
    p = Program()
    picks = {"indices": p.input("i", [0, INT32_MAX]), "validate_indices": True}
    p.output(p.op("gather", Type("fp16", [2]), "y", x=longer_than_int32(p), **picks))
    assert results(p, tmp_path)["y"].tolist() == [7, 7]


@pytest.mark.parametrize(("kind", "rank"), [("reduce_argmax", 0), ("argsort", 1), ("non_zero", 2)])
def test_positions_that_int32_cannot_hold_are_refused(tmp_path, kind, rank):
    p = Program()
    p.output(p.op(kind, flexible(rank, "int32"), "bad", x=longer_than_int32(p)))
    assert f"{kind} 'bad': there are more positions" in refusal(p, tmp_path)


def test_a_long_stride_takes_no_memory(tmp_path, engine):
    p = Program()
    x = rng.random((1, 2, 5, 5), np.float32)
    window = {"kernel_sizes": [5, 5], "strides": [INT32_MAX] * 2, "ceil_mode": True}
    p.output(p.op("max_pool", flexible(4), "y", x=p.input("x", x), pad_type="valid", **window))
    assert (results(p, tmp_path, engine=engine)["y"] == x.max((2, 3), keepdims=True)).all()


@pytest.mark.parametrize("queries", [1, 40])
def test_attention_to_a_slice_of_no_keys(tmp_path, engine, queries):
    p = Program()
    q = rng.random((1, queries, 8), np.float32)
    given = p.input("q", q)
    none = p.op("slice_by_size", q[:, :0], x=given, begin=[0, 0, 0], size=[1, 0, 8])
    mask = p.op("slice_by_size", q[..., :0], x=given, begin=[0, 0, 0], size=[1, queries, 0])
    operands = {"query": given, "key": none, "value": none, "attn_mask": mask}
    p.output(p.op("scaled_dot_product_attention", q, "y", **operands))
    assert (results(p, tmp_path, engine=engine)["y"] == np.zeros_like(q)).all()


@pytest.mark.parametrize("kind", ["cumsum", "argsort"])
def test_a_scan_of_what_turns_out_to_be_empty(tmp_path, engine, kind):
    p = Program()
    zeros = p.op("fill", Type("int32", [2]), shape=[2], value=0)
    x = p.op("slice_by_size", flexible(2), x=p.input("x", [[1.0]]), begin=zeros, size=zeros)
    x = p.op("reshape", flexible(1), x=x, shape=[-1])
    p.output(p.op(kind, flexible(1, "fp32" if kind == "cumsum" else "int32"), "y", x=x))
    assert results(p, tmp_path, engine=engine)["y"].shape == (0,)


def test_a_list_is_not_taken_for_one_of_longer_elements(tmp_path, engine):
    p = Program()
    loose, long = "list<tensor<fp32, [?]>, 1>", f"list<tensor<fp32, [{2**24}]>, 1>"
    ls = p.op("make_list", loose, init_length=1, elem_shape=[p.const("n")])
    ls = p.op("list_write", long, ls=ls, index=0, value=p.input("x", [1.0], [None]))
    blocks = [p.block([], lambda: [ls]) for _ in range(2)]
    (ls,) = p.ops("cond", [long], pred=p.input("flag", True), blocks=blocks)
    p.output(p.op("list_read", Type("fp32", [2**24]), ls=ls, index=0))
    assert "model.mil:" in refusal(p, tmp_path, f"--engine={engine}")
