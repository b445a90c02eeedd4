"""The parts of a split are models that Core ML takes."""

import numpy as np
import pytest

from support import Program, Type, relative_error, run, tool
from support.containers import flexible, loader_faults, read_spec, translate, write_spec

WEIGHTS = np.random.default_rng(0).standard_normal((2, 8, 8)).astype(np.float32)
ROWS = Type("fp32", (None, 8))


def layers(p, x):
    """Two products, between which a split in two falls."""
    h = p.op("linear", x, name="h", x=x, weight=p.const(WEIGHTS[0], blob=True))
    return p.op("linear", x, name="g", x=h, weight=p.const(WEIGHTS[1], blob=True))


def split(model, status=0):
    done = tool(
        "mil-opt", model, "--split-parts=2", "-o", model.parent / "p.mlpackage", status=status
    )
    return sorted(model.parent.glob("p.part*")), done.stderr


def inputs_of(part):
    return {f.name: f.type.multiArrayType for f in read_spec(part).description.input}


def ranges_of(array):
    return [(r.lowerBound, r.upperBound) for r in array.shapeRange.sizeRanges]


def check(parts, p, expected):
    assert [loader_faults(part) for part in parts] == [[], []]
    y = run(parts[0], p.inputs, parts[1], engine="reference")["y"]
    assert relative_error(y, expected) < 1e-6


@pytest.mark.parametrize("is_output", [False, True])
def test_a_scalar_crosses_with_one_axis(tmp_path, is_output):
    p, x = Program("ios17"), np.ones((1, 8), np.float32)
    value = p.input("x", x)
    mean = p.op("reduce_mean", np.float32(0), name="mean", x=value)
    p.output(p.op("add", x, name="y", x=layers(p, value), y=mean), *[mean] * is_output)
    parts, _ = split(p.save(tmp_path / "in.mlmodelc"))
    check(parts, p, x @ WEIGHTS[0].T @ WEIGHTS[1].T + 1)


@pytest.mark.parametrize("opset", ["ios16", "ios18"])
def test_only_ios18_enumerates_several_inputs(tmp_path, opset):
    p, x = Program(opset), np.ones((4, 8), np.float32)
    p.function_attributes = flexible(x=[[2, 8], [4, 8]])
    value = p.input("x", x, ROWS.shape)
    p.output(p.op("add", ROWS, name="y", x=layers(p, value), y=value))
    parts, said = split(p.save(tmp_path / "in.mlmodelc"))
    for array in inputs_of(parts[1]).values():
        assert ranges_of(array) == ([] if opset == "ios18" else [(2, 4), (8, 8)])
        assert len(array.enumeratedShapes.shapes) == (2 if opset == "ios18" else 0)
    assert ("--mil-raise-opset" in said) == (opset == "ios16")
    check(parts, p, x @ WEIGHTS[0].T @ WEIGHTS[1].T + x)


def test_a_part_cannot_lean_on_the_version_that_int8_gave_the_whole(tmp_path):
    p, x = Program("ios17"), np.ones((2, 8), np.float32)
    p.function_attributes = flexible(x=[[2, 8], [4, 8]], mask=[[2, 1], [4, 1]])
    p.output(p.op("cast", x[0], x=p.input("bytes", np.ones(8, np.int8)), dtype="fp32"))
    g = layers(p, p.input("x", x, ROWS.shape))
    p.output(p.op("mul", ROWS, name="y", x=g, y=p.input("mask", x[:, :1], (None, 1))))
    parts, _ = split(p.save(tmp_path / "in.mlmodelc"))
    assert ranges_of(inputs_of(parts[1])["mask"]) == [(2, 4), (1, 1)]
    check(parts, p, x @ WEIGHTS[0].T @ WEIGHTS[1].T)


def test_enumerated_shapes_stay_paired(tmp_path):
    p, x = Program(), np.ones((2, 8), np.float32)
    p.function_attributes = flexible(x=[[1, 8], [2, 8], [3, 8]], mask=[[1, 1], [2, 1], [3, 1]])
    g = layers(p, p.input("x", x, ROWS.shape))
    p.output(p.op("mul", ROWS, name="y", x=g, y=p.input("mask", x[:, :1], (None, 1))))
    package = translate(p.save(tmp_path / "in.mlmodelc"), tmp_path / "in.mlpackage")
    spec = read_spec(package)
    for feature in spec.description.input:
        listed = feature.type.multiArrayType.enumeratedShapes.shapes
        for entry, rows in zip(listed, (3, 1, 2), strict=True):
            entry.shape[0] = rows
    parts, _ = split(write_spec(spec, package))
    for array in inputs_of(parts[1]).values():
        assert [entry.shape[0] for entry in array.enumeratedShapes.shapes] == [3, 1, 2]
    check(parts, p, x @ WEIGHTS[0].T @ WEIGHTS[1].T)


def test_a_slice_by_data_has_the_bound_of_its_source(tmp_path):
    p, x = Program("ios17"), np.ones((9, 8), np.float32)
    p.function_attributes = flexible(x=([8, 8], [[8, 16], [8, 8]]))
    value, end = p.input("x", x, ROWS.shape), p.input("end", np.int32([3, 8]))
    g = layers(p, p.op("slice_by_index", ROWS, x=value, begin=[0, 0], end=end))
    p.output(p.op("identity", ROWS, name="y", x=g))
    parts, _ = split(p.save(tmp_path / "in.mlmodelc"))
    assert ranges_of(inputs_of(parts[1])["h"]) == [(0, 16), (8, 8)]
    check(parts, p, x[:3] @ WEIGHTS[0].T @ WEIGHTS[1].T)


def test_a_split_with_no_bound_declines(tmp_path):
    p = Program()
    p.output(layers(p, p.op("fill", ROWS, shape=p.input("shape", np.int32([3, 8])), value=1.0)))
    parts, said = split(p.save(tmp_path / "in.mlmodelc"), status=1)
    assert "cannot split: in part 2, input 'h' has an unbounded range" in said
    assert parts == []


def test_a_part_that_only_writes_a_state_has_an_output(tmp_path):
    p, x = Program(), np.ones((1, 8), np.float32)
    value = p.input("x", x)
    p.output(p.op("relu", x, name="y", x=value))
    half = p.op("cast", x.astype(np.float16), x=layers(p, value), dtype="fp16")
    p.ops("write_state", [], input=p.state("kept", x.astype(np.float16)), data=half)
    parts, _ = split(p.save(tmp_path / "in.mlmodelc"))
    assert len(read_spec(parts[1]).description.output) == 1


@pytest.mark.parametrize("writes_first", [False, True])
def test_a_write_of_a_constant_is_no_part_of_its_own(tmp_path, writes_first):
    p, x = Program(), np.ones((1, 8), np.float32)
    filling = np.ones((32, 8), np.float16)
    value, state = p.input("x", x), p.state("kept", 0 * filling)
    steps = [
        lambda: p.output(p.op("identity", x, name="y", x=layers(p, value))),
        lambda: p.ops("write_state", [], input=state, data=p.const(filling, blob=True)),
    ]
    for step in reversed(steps) if writes_first else steps:
        step()
    parts, _ = split(p.save(tmp_path / "in.mlmodelc"))
    assert all(read_spec(part).description.output for part in parts)
    results = run(parts[0], p.inputs, parts[1], engine="reference")
    assert relative_error(results["y"], x @ WEIGHTS[0].T @ WEIGHTS[1].T) < 1e-6
    np.testing.assert_array_equal(results["kept"], filling)
