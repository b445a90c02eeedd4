"""With --split-states, each part declares only its own layers' rows of a cache."""

import numpy as np
import pytest

from support import Program, relative_error, run, tool
from support.containers import loader_faults, read_spec
from support.models import save_functions
from support.program import Value

LAYERS, LENGTH, WIDTH = 6, 5, 16
RNG = np.random.default_rng(0)
WEIGHTS = (RNG.standard_normal((LAYERS, WIDTH, WIDTH)) / 4).astype(np.float16)
CACHE = RNG.standard_normal((LAYERS, LENGTH, WIDTH)).astype(np.float16)


def decoder(style, function="main", tokens=1, read_row=lambda layer: layer):
    """Each layer stores its tokens at `position`, and adds the mean of what it has stored."""
    p = Program(function=function)
    dtype = np.float32 if style == "fp32" else np.float16
    x, whole = np.ones((tokens, WIDTH), dtype), CACHE.astype(dtype)
    value, state = p.input("x", x), p.state("cache", CACHE)
    first = p.input("position", np.int32([1]))
    last = p.op("add", first, x=first, y=tokens)

    def read():
        stored = p.op("read_state", CACHE, input=state)
        return p.op("cast", whole, x=stored, dtype="fp32") if style == "fp32" else stored

    def write(cache):
        data = p.op("cast", CACHE, x=cache, dtype="fp16") if style == "fp32" else cache
        p.ops("write_state", [], input=state, data=data)

    def bounds(row, at):
        if style == "scalars":
            values = [row, p.op("squeeze", np.int32(0), x=at), 0]
            return p.op("concat", [0, 0, 0], values=values, axis=0)
        return p.op("concat", [0, 0, 0], values=[np.int32([row]), at, np.int32([0])], axis=0)

    cache = read()
    for layer, weight in enumerate(WEIGHTS):
        value = p.op("linear", x, x=value, weight=p.const(weight.astype(dtype), blob=True))
        row = layer - LAYERS if style == "from_the_end" else layer
        cache = p.op(
            "slice_update",
            whole,
            x=cache,
            update=value,
            begin=bounds(row, first),
            end=bounds(0, last),
            end_mask=[False, False, True],
            squeeze_mask=[True, False, False],
        )
        if style != "one_write":
            write(cache)
        if style not in ("one_write", "fp32"):
            cache = read()
        if style == "gather":
            own = p.op("gather", whole[:1], x=cache, indices=[read_row(layer)], axis=0)
        else:
            begin = [read_row(layer), 0, 0]
            own = p.op("slice_by_size", whole[:1], x=cache, begin=begin, size=[1, -1, -1])
        mean = p.op("reduce_mean", x[:1], x=own, axes=[1], keep_dims=False)
        value = p.op("add", x, name="y" if layer == LAYERS - 1 else None, x=value, y=mean)
    if style == "one_write":
        write(cache)
    p.output(value)
    return p


def decode(inputs, read_row=lambda layer: layer):
    x, cache, at = np.float64(inputs["x"]), np.float64(inputs["cache"]), inputs["position"][0]
    for layer, weight in enumerate(WEIGHTS):
        x = x @ weight.T
        cache[layer, at : at + len(x)] = x
        x = x + cache[read_row(layer)].mean(0)
    return {"y": x, "cache": cache}


def split(model):
    flags = ["--split-parts=3", "--split-states", "-o", model.parent / "p.mlpackage"]
    said = tool("mil-opt", model, *flags).stderr
    return sorted(model.parent.glob("p.part*")), said


def check_two_calls(parts, programs, engine="reference", read_row=lambda layer: layer):
    cache = expected_cache = CACHE
    for position, p in enumerate(programs):
        inputs = p.inputs | {"position": np.int32([2 * position])}
        expected = decode(inputs | {"cache": expected_cache}, read_row)
        flags = [*parts[1:], f"--function={p.function}"]
        found = run(parts[0], inputs | {"cache": cache}, *flags, engine=engine)
        for name, value in expected.items():
            assert relative_error(found[name], value) < 2e-3, name
        cache, expected_cache = found["cache"], expected["cache"]


@pytest.mark.parametrize(
    "style", ["converted", "one_write", "fp32", "gather", "from_the_end", "scalars"]
)
def test_each_part_has_its_own_layers(tmp_path, style):
    p = decoder(style)
    parts, said = split(p.save(tmp_path / "in.mlmodelc"))
    assert said == ""
    for index, part in enumerate(parts):
        description = read_spec(part).description
        [state] = description.state
        assert state.name == f"cache_layers_{2 * index}_{2 * index + 2}"
        assert state.type.stateType.arrayType.shape == [2, LENGTH, WIDTH]
        assert all(len(f.type.multiArrayType.shape) < 3 for f in description.input)
        assert loader_faults(part) == []
    check_two_calls(parts, [p, p])


def test_functions_share_the_shares(tmp_path, engine):
    programs = [decoder("converted", "prefill", 2), decoder("converted")]
    parts, _ = split(save_functions(tmp_path / "in.mlmodelc", *programs))
    for part in parts:
        functions = read_spec(part).description.functions
        assert len(functions) == 2
        assert functions[0].state == functions[1].state
    check_two_calls(parts, programs, engine)


def test_a_row_that_all_layers_read_keeps_the_state_whole(tmp_path):
    p = decoder("converted", read_row=lambda layer: 0)
    parts, said = split(p.save(tmp_path / "in.mlmodelc"))
    assert "3 parts declare all of state 'cache', since its rows do not fall" in said
    check_two_calls(parts, [p, p], read_row=lambda layer: 0)


def test_a_use_of_the_whole_state_is_named(tmp_path):
    p = decoder("converted")
    stored = p.op("read_state", CACHE, input=Value("cache", "state"))
    p.output(p.op("reduce_sum", np.float16(0), name="total", x=stored))
    _, said = split(p.save(tmp_path / "in.mlmodelc"))
    assert "all of state 'cache', since reduce_sum 'total' does not use it by" in said
