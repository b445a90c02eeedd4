"""A small program cannot take unbounded time or memory, on either engine."""

import numpy as np
import pytest

from support import Program, Type, run, tool

MB = Type("fp32", (512, 512))


def refusal(tmp_path, p, engine, *flags):
    np.savez(tmp_path / "in.npz", **p.inputs)
    model = p.save(tmp_path / "m.mlmodelc")
    flags = (f"--inputs={tmp_path / 'in.npz'}", f"--engine={engine}", *flags)
    return tool("mil-run", model, *flags, status=1).stderr


def count_up(p, start, trips, inner):
    """`start`, after `inner` has been applied to it `trips` times."""
    like = [np.int32(0), start]
    blocks = [
        p.block(like, lambda i, _: [p.op("less", True, x=i, y=trips)]),
        p.block(like, lambda i, total: [p.op("add", i, x=i, y=1), inner(total)]),
    ]
    return p.ops("while_loop", like, loop_vars=[p.const(0), start], blocks=blocks)[1]


def test_nested_loops_share_the_limit_on_trips(tmp_path, engine):
    p = Program()
    trips = p.input("trips", 10)

    def inner(total):
        return count_up(p, total, trips, lambda n: p.op("add", n, x=n, y=1))

    p.output(p.op("identity", 0, "y", x=count_up(p, p.input("x", 0), trips, inner)))
    assert "--max-loop-trips raises it" in refusal(tmp_path, p, engine, "--max-loop-trips=109")
    # Each call starts its own count.
    flags = ["--max-loop-trips=110", "--benchmark=2"]
    assert run(tmp_path / "m.mlmodelc", p.inputs, *flags, engine=engine)["y"] == 100


def test_recurrent_steps_are_not_loop_trips(tmp_path, engine):
    p = Program()
    one, x = np.ones((1, 1), np.float32), np.ones((30, 1, 1), np.float32)
    layer = {"initial_h": one, "weight_ih": one, "weight_hh": one, "activation": "linear"}
    p.output(p.ops("rnn", [x[:1], one], ["all", "y"], x=p.input("x", x), **layer)[1])
    model = p.save(tmp_path / "m.mlmodelc")
    assert run(model, p.inputs, "--max-loop-trips=5", engine=engine)["y"] == 31


def chain_of_megabytes(keeps_all):
    p = Program()
    x = p.op("fill", MB, shape=p.input("shape", [512, 512]), value=0.0)
    for step in range(16):
        x = p.op("cumsum", MB, f"y{step}", x=x, axis=step % 2)
        if keeps_all or step == 15:
            p.output(x)
    return p


def test_values_share_the_limit_on_memory(tmp_path, engine):
    message = refusal(tmp_path, chain_of_megabytes(keeps_all=True), engine, "--max-allocation=8M")
    assert "the limit of 8388608; --max-allocation raises it" in message
    p = chain_of_megabytes(keeps_all=False)
    flags = ["--max-allocation=8M", "--benchmark=10"]
    assert not run(p.save(tmp_path / "m.mlmodelc"), p.inputs, *flags, engine=engine)["y15"].any()


def test_states_share_the_limit_on_memory(tmp_path, engine):
    p = Program()
    for index in range(16):
        p.state(f"state{index}", MB)
    p.output(p.op("relu", 1.0, x=p.input("x", 1.0)))
    assert "--max-allocation raises it" in refusal(tmp_path, p, engine, "--max-allocation=8M")


@pytest.mark.parametrize("kind", ["softmax", "cumsum", "argsort"])
def test_an_empty_tensor_cannot_hide_huge_extents(tmp_path, engine, kind):
    p = Program()
    shape = [None] * 3
    x = p.op("fill", Type("fp32", shape), shape=p.input("shape", [2**25, 2**25, 0]))
    result = Type("int32" if kind == "argsort" else "fp32", shape)
    p.output(p.op(kind, result, x=x, axis=-1))
    assert "--max-allocation" in refusal(tmp_path, p, engine)


def test_compressed_constants_cannot_nest_without_end(tmp_path):
    def doubling(levels):
        p = Program()
        w = p.const(np.float32([1]))
        for _ in range(levels):
            w = p.op("constexpr_blockwise_shift_scale", w, data=w, scale=w)
        p.output(p.op("add", w, "y", x=p.input("x", np.float32([2])), y=w))
        return p

    assert "--max-nesting raises it" in refusal(tmp_path, doubling(60), "reference")
    p = doubling(7)
    assert run(p.save(tmp_path / "m.mlmodelc"), p.inputs, "--max-nesting=128")["y"] == 3
