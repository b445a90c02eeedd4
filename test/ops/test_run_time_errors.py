"""What only a run can find wrong is an error at the op, on either engine."""

import numpy as np
import pytest

from support import Program, Type, run, tool

X = np.ones((3, 4), np.float32)


def open_input(p, name, array):
    return p.input(name, array, [None] * np.ndim(array))


# Each gives the op, the rank of its result and its arguments. `x` has open extents.
FAULTS = {
    "broadcast": lambda p, x: ("add", 2, {"x": x, "y": open_input(p, "y", X.T)}),
    "contraction": lambda p, x: ("matmul", 2, {"x": x, "y": x}),
    "join": lambda p, x: ("concat", 2, {"values": [x, open_input(p, "y", X.T)], "axis": 0}),
    "element count": lambda p, x: ("reshape", 2, {"x": x, "shape": p.input("s", [5, -1])}),
    "negative extent": lambda p, x: ("fill", 1, {"shape": p.input("s", [-2])}),
    "huge extent": lambda p, x: ("fill", 2, {"shape": p.input("s", [2**30, 2**30])}),
    "zero step": lambda p, x: (
        "range_1d",
        1,
        {"start": 0.0, "end": 1.0, "step": p.input("s", 0.0)},
    ),
    "no copies": lambda p, x: ("tile", 2, {"x": x, "reps": p.input("s", [1, 0])}),
    "negative pad": lambda p, x: ("pad", 2, {"x": x, "pad": p.input("s", [0, 0, -9, 0])}),
    "slice": lambda p, x: (
        "slice_by_size",
        2,
        {"x": x, "begin": p.input("s", [2, 0]), "size": [2, 4]},
    ),
    "update": lambda p, x: (
        "slice_update",
        2,
        {"x": x, "update": x, "begin": p.input("s", [1, 0]), "end": [4, 4]},
    ),
    "gather index": lambda p, x: (
        "gather",
        2,
        {"x": x, "indices": p.input("s", [3]), "validate_indices": True},
    ),
    "scatter index": lambda p, x: (
        "scatter",
        2,
        {"data": x, "updates": X, "indices": p.input("s", [0, 1, -1]), "validate_indices": True},
    ),
    "one axis for two": lambda p, x: ("reverse_sequence", 2, {"x": x, "lengths": [1, 1, 1]}),
    "k": lambda p, x: ("topk", 2, {"x": x, "k": 5, "return_indices": False}),
    "channels": lambda p, x: (
        "conv",
        3,
        {"x": open_input(p, "y", X[None]), "weight": np.ones((2, 2, 1))},
    ),
    "one mean": lambda p, x: (
        "batch_norm",
        3,
        {"x": open_input(p, "y", X[None]), "mean": [0.0], "variance": [1.0]},
    ),
    "one slope": lambda p, x: ("prelu", 3, {"x": open_input(p, "y", X[None]), "alpha": [0.5]}),
    "window": lambda p, x: (
        "conv",
        3,
        {"x": open_input(p, "y", X[None]), "weight": np.ones((2, 3, 9))},
    ),
}


def refuse(tmp_path, p, *flags):
    np.savez(tmp_path / "in.npz", **p.inputs)
    model = p.save(tmp_path / "m.mlmodelc")
    return tool("mil-run", model, f"--inputs={tmp_path / 'in.npz'}", *flags, status=1).stderr


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_reported_at_its_op(tmp_path, engine, fault):
    p = Program()
    kind, rank, arguments = FAULTS[fault](p, open_input(p, "x", X))
    p.output(p.op(kind, Type("fp32", [None] * rank), name="bad", **arguments))
    message = refuse(tmp_path, p, f"--engine={engine}")
    assert "model.mil:4:" in message
    assert f"{kind} 'bad'" in message


def test_endless_loop_meets_its_limit(tmp_path, engine):
    p = Program()
    flag = p.input("flag", True)
    blocks = [p.block([flag], lambda value: [value]) for _ in range(2)]
    p.output(*p.ops("while_loop", [flag], ["bad"], loop_vars=[flag], blocks=blocks))
    message = refuse(tmp_path, p, f"--engine={engine}")
    assert "while_loop 'bad': loops have made more trips than the limit of 250000" in message


def test_list_index_is_checked(tmp_path, engine):
    p = Program()
    ls = p.op("make_list", "list<tensor<fp32, [4]>, 2>", init_length=2, elem_shape=[p.const(4)])
    p.output(p.op("list_read", X[0], name="bad", ls=ls, index=p.input("i", 2)))
    assert "list_read 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


def test_list_elements_keep_their_shape(tmp_path, engine):
    p = Program()
    ls = p.op("make_list", "list<tensor<fp32, [3]>, 1>", elem_shape=[p.const(3)])
    ls = p.op("list_write", ls, name="bad", ls=ls, index=0, value=open_input(p, "x", X[0]))
    p.output(p.op("list_length", 1, ls=ls))
    assert "list_write 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


def test_a_computed_weight_has_fixed_extents(tmp_path, engine):
    p = Program()
    weight, short = np.ones((4, 4), np.float32), Type("fp32", [None])
    bias = p.op("fill", short, shape=p.op("abs", [1], x=[-1]))
    layer = {"initial_h": X, "weight_ih": weight, "weight_hh": weight, "bias": bias}
    p.output(*p.ops("rnn", [X[None], X], ["bad", "h"], x=p.input("x", X[None]), **layer))
    assert "rnn 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


def test_an_op_that_is_only_measured_is_still_checked(tmp_path, engine):
    p = Program()
    bad = p.op("linear", Type("fp32", [None, 4]), name="bad", x=open_input(p, "x", X), weight=X.T)
    p.output(p.op("shape", Type("int32", [2]), x=bad))
    assert "linear 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


def test_unknown_op_is_named(tmp_path, engine):
    p = Program()
    p.output(p.op("from_the_future", X, name="bad", x=p.input("x", X)))
    assert "from_the_future 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


@pytest.mark.parametrize("position", [3, 2**31 - 2, -(2**31)])
def test_an_update_outside_a_state_is_refused(tmp_path, engine, position):
    p = Program()
    cache = X.astype(np.float16)
    state = p.state("cache", cache)
    bounds = {"begin": p.input("begin", [position, 0]), "end": p.input("end", [position + 1, 4])}
    old = p.op("read_state", cache, input=state)
    new = p.op("slice_update", cache, name="bad", x=old, update=cache[:1], **bounds)
    p.ops("write_state", [], input=state, data=new)
    p.output(new)
    assert "slice_update 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


@pytest.mark.parametrize("shape", [[5, 3], [3, 4], [12]])
def test_a_reshape_to_a_fixed_type_reads_its_shape(tmp_path, engine, shape):
    p = Program()
    given = open_input(p, "shape", np.int32(shape))
    p.output(p.op("reshape", X.T, name="bad", x=p.input("x", X), shape=given))
    assert "reshape 'bad'" in refuse(tmp_path, p, f"--engine={engine}")


def reshape_by_own_extent(opset, shape):
    """Reshapes an empty [1, 0, 4] to `shape`, in which None is the measured extent 0."""
    p, rank = Program(opset), len(shape)
    x = p.input("x", np.ones((1, 0, 4), np.float32), [1, None, 4])
    extent = p.op("gather", 0, x=p.op("shape", [1, 0, 4], x=x), indices=1)
    values = [extent if n is None else p.const(n) for n in shape]
    wanted = p.op("concat", [0] * rank, values=values, axis=0)
    p.output(p.op("reshape", Type("fp32", [None] * rank), name="bad", x=x, shape=wanted))
    return p


@pytest.mark.parametrize("opset", ["ios16", "ios17"])
def test_a_measured_zero_copies_an_extent_too(tmp_path, engine, opset):
    p = reshape_by_own_extent(opset, [1, None, 2, 2])
    assert "reshape 'bad'" in refuse(tmp_path, p, f"--engine={engine}")
    p = reshape_by_own_extent(opset, [2, None, 2])
    same = run(p.save(tmp_path / "same.mlmodelc"), p.inputs, engine=engine)
    assert same["bad"].shape == (2, 0, 2)


def test_the_jit_refuses_a_measured_zero_that_stands_for_another_extent(tmp_path):
    p = reshape_by_own_extent("ios17", [1, None, -1, 2])
    model = p.save(tmp_path / "defined.mlmodelc")
    assert run(model, p.inputs, engine="reference")["bad"].shape == (1, 1, 0, 2)
    assert "'shape' has a 0" in refuse(tmp_path, p, "--engine=jit")
