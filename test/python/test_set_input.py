"""Graph.set_input: each repair against NumPy, and the nearest program that it must refuse."""

import coremltools as ct
import numpy as np
import pytest

from support import ROOT, relative_error
from support.containers import loader_faults
from support.eager import softmax
from support.graphs import kinds, model_of, noise, snapshot

mil_mlir = pytest.importorskip("mil_mlir")


def attention(x, heads):
    """Self-attention without weights, on [batch, length, width]."""
    parts = x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
    return (softmax(parts @ parts.swapaxes(2, 3)) @ parts).swapaxes(1, 2).reshape(x.shape)


def attend(b, x):
    return b.matmul(x=b.softmax(x=b.matmul(x=x, y=x, transpose_y=True)), y=x)


def merged_heads(b, x):
    """Four heads, as many as the length and the width of each, merged with the batch."""
    parts = b.transpose(x=b.reshape(x=x, shape=[1, 4, 4, 4]), perm=[0, 2, 1, 3])
    mixed = b.reshape(x=attend(b, b.reshape(x=parts, shape=[4, 4, 4])), shape=[1, 4, 4, 4])
    return b.reshape(x=b.transpose(x=mixed, perm=[0, 2, 1, 3]), shape=[1, 4, 16])


def length_first(b, x):
    """As torch.nn.MultiheadAttention spells it."""
    parts = b.reshape(x=b.transpose(x=x, perm=[1, 0, 2]), shape=[5, 4, 4])
    mixed = attend(b, b.reshape(x=b.transpose(x=parts, perm=[1, 0, 2]), shape=[1, 4, 5, 4]))
    rows = b.reshape(x=b.transpose(x=mixed, perm=[2, 0, 1, 3]), shape=[5, 16])
    return b.transpose(x=b.reshape(x=rows, shape=[5, 1, 16]), perm=[1, 0, 2])


TOKEN = noise(1, 1, 3)

# What is built, the old shape, the new ones, and NumPy's version.
REPAIRS = {
    "merged heads": (merged_heads, (1, 4, 16), [(4, 4, 16), (2, 7, 16)], lambda x: attention(x, 4)),
    "length first": (length_first, (1, 5, 16), [(3, 5, 16), (2, 2, 16)], lambda x: attention(x, 4)),
    "flatten": (
        lambda b, x: b.reshape(x=x, shape=[1, -1]),
        (1, 2, 3),
        [(4, 2, 3)],
        lambda x: x.reshape(len(x), 6),
    ),
    "there and back": (
        lambda b, x: b.reshape(x=b.softmax(x=b.reshape(x=x, shape=[1, 16])), shape=[1, 4, 4]),
        (1, 4, 4),
        [(1, 2, 6), (1, 5, 3)],
        lambda x: softmax(x.reshape(1, -1)).reshape(x.shape),
    ),
    "windows": (
        lambda b, x: b.reshape(x=x, shape=[1, -1, 4]),
        (1, 8),
        [(2, 12), (1, 4)],
        lambda x: x.reshape(len(x), -1, 4),
    ),
    "a new axis": (
        lambda b, x: b.softmax(x=b.reshape(x=x, shape=[1, 1, 3])),
        (1, 3),
        [(2, 3)],
        lambda x: softmax(x[:, None]),
    ),
    "slice to the end": (
        lambda b, x: b.slice_by_index(x=x, begin=[0, 1, 0], end=[1, 6, 2]),
        (1, 6, 6),
        [(2, 9, 6)],
        lambda x: x[:, 1:, :2],
    ),
    "slice by size": (
        lambda b, x: b.slice_by_size(x=x, begin=[0, 0, 2], size=[1, 6, 2]),
        (1, 6, 6),
        [(2, 9, 6)],
        lambda x: x[:, :, 2:4],
    ),
    "class token": (
        lambda b, x: b.concat(values=[TOKEN, x], axis=1),
        (1, 4, 3),
        [(3, 5, 3)],
        lambda x: np.concatenate([TOKEN.repeat(len(x), 0), x], 1),
    ),
    "repeated constant": (
        lambda b, x: b.add(x=x, y=TOKEN.repeat(4, 1)),
        (1, 4, 3),
        [(1, 6, 3), (1, 1, 3)],
        lambda x: x + TOKEN,
    ),
    "a constant for each head": (
        lambda b, x: b.reshape(
            x=b.matmul(x=noise(2, 3, 3), y=b.reshape(x=x, shape=[2, 3, 1])), shape=[1, 6]
        ),
        (1, 6),
        [(3, 6)],
        lambda x: (noise(2, 3, 3) @ x.reshape(-1, 2, 3, 1)).reshape(-1, 6),
    ),
    "a pooled branch": (
        lambda b, x: b.concat(
            values=[
                x,
                b.upsample_nearest_neighbor(
                    x=b.reduce_max(x=x, axes=[2, 3], keep_dims=True),
                    scale_factor_height=4,
                    scale_factor_width=4,
                ),
            ],
            axis=1,
        ),
        (1, 1, 4, 4),
        [(1, 1, 6, 3)],
        lambda x: np.concatenate([x, np.full_like(x, x.max())], 1),
    ),
    "squeeze": (lambda b, x: b.squeeze(x=x), (4, 1, 3), [(1, 1, 3), (6, 1, 3)], lambda x: x[:, 0]),
    "transposed convolution": (
        lambda b, x: b.conv_transpose(x=x, weight=[[[1, 1]]], strides=[2], output_shape=[1, 1, 8]),
        (1, 1, 4),
        [(2, 1, 7)],
        lambda x: x.repeat(2, 2),
    ),
}


@pytest.mark.parametrize("name", REPAIRS)
@pytest.mark.parametrize("form", ["fixed", "range", "enumerated"])
def test_a_repair_computes_what_numpy_does(name, form):
    body, old, shapes, expected = REPAIRS[name]
    model = model_of(body, x=old)
    for shape in [old, *shapes]:
        graph = model.edit()
        if form == "enumerated":
            graph.set_input("x", enumerated=[old, *shapes])
        else:
            ranges = [(min(axis), max(axis)) for axis in zip(old, *shapes, strict=True)]
            graph.set_input("x", shape if form == "fixed" else ranges)
        y = graph.finish().predict({"x": noise(*shape)})["y"]
        assert relative_error(y, expected(noise(*shape))) < 1e-5
        assert form != "fixed" or graph["y"].shape == y.shape


REFUSALS = {
    "positions": (
        lambda b, x: b.add(x=x, y=noise(8, 3)),
        (1, 4, 3),
        "add 'y': .* keeps the extent 8",
    ),
    "positions, at 1": (lambda b, x: b.add(x=x, y=noise(8, 3)), (1, 1, 3), "keeps the extent 8"),
    "windows": (
        lambda b, x: b.reshape(x=x, shape=[1, 2, 4, 3]),
        (1, 16, 3),
        "reshape 'y': cannot tell",
    ),
    "the last": (
        lambda b, x: b.slice_by_index(x=x, begin=[0, 7, 0], end=[1, 8, 3]),
        (1, 16, 3),
        "slice_by_index 'y': .* bound 7",
    ),
    "a half": (
        lambda b, x: b.slice_by_size(x=x, begin=[0] * 3, size=[1, 4, 3]),
        (1, 16, 3),
        "bound 4",
    ),
    "squeeze": (lambda b, x: b.squeeze(x=x, axes=[0]), (2, 8, 3), "squeeze 'y': drops axis 0"),
    "a sample's index": (
        lambda b, x: b.gather_nd(x=x, indices=[[0, 2]]),
        (2, 8, 3),
        "gather_nd 'y'",
    ),
    "mixed samples": (
        lambda b, x: b.softmax(x=b.reshape(x=x, shape=[8, 3], name="r"), axis=0),
        (2, 8, 3),
        "reshape 'r': .* matters to softmax 'y'",
    ),
    "the same product": (lambda b, x: b.reshape(x=x, shape=[1, 24]), (1, 3, 8), "one at a time"),
    "a global pool": (
        lambda b, x: b.avg_pool(x=x, kernel_sizes=[3], pad_type="valid"),
        (1, 8, 4),
        "avg_pool 'y': .* kernel of 3",
    ),
    "a target size as a scale": (
        lambda b, x: b.upsample_bilinear(x=x, scale_factor_height=(11 + 1e-4) / 8),
        (1, 16, 3),
        "upsample_bilinear 'y': .* scale, 1.375",
    ),
    "a target size": (
        lambda b, x: b.resize_bilinear(x=x, target_size_height=8, target_size_width=6),
        (1, 16, 3),
        "resize_bilinear 'y'",
    ),
    "a weight": (lambda b, x: b.linear(x=x, weight=noise(2, 3)), (1, 8, 5), "linear 'y'"),
    "a weight, in a range": (
        lambda b, x: b.linear(x=x, weight=noise(2, 3)),
        (1, 8, (3, 5)),
        r"(?s)linear 'y'.* cannot take 'x' as \[1, 8, 5\]",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_the_op_in_the_way_is_named(name):
    body, shape, message = REFUSALS[name]
    graph = model_of(body, x=(1, 8, 3)).edit()
    before = snapshot(graph)
    with pytest.raises(mil_mlir.Error, match=message):
        graph.set_input("x", shape)
    assert snapshot(graph) == before


def test_inputs_change_together():
    graph = model_of(lambda b, x, z: b.mul(x=x, y=z), x=(1, 4), z=(1, 4)).edit()
    with pytest.raises(mil_mlir.Error, match=r"'z' .* keeps the extent 4"):
        graph.set_input("x", (1, 6))
    graph.set_inputs({"x": (2, 6), "z": (2, 6)})
    assert graph["y"].shape == (2, 6)


def test_two_inputs_take_a_range_of_batches():
    def body(b, x, z):
        return b.add(x=b.reshape(x=z, shape=[1, 1, 4]), y=x)

    graph, x, z = model_of(body, x=(1, 2, 4), z=(1, 4)).edit(), noise(3, 2, 4), noise(3, 4)
    graph.set_inputs({"x": ((1, 8), 2, 4), "z": ((1, 8), 4)})
    np.testing.assert_array_equal(graph.finish().predict({"x": x, "z": z})["y"], x + z[:, None])


def test_a_flexible_model_gets_a_batch_and_becomes_fixed_again():
    graph = model_of(merged_heads, x=(1, 4, 16)).edit()
    for shape, call in [
        ((1, (2, 9), 16), (1, 6, 16)),
        ((3, (2, 9), 16), (3, 5, 16)),
        [(2, 7, 16)] * 2,
    ]:
        graph.set_input("x", shape)
        y = graph.finish().predict({"x": noise(*call)})["y"]
        assert relative_error(y, attention(noise(*call), 4)) < 1e-5
    assert graph["y"].shape == (2, 7, 16) and "shape" not in kinds(graph.finish())


def test_a_recurrent_layer_starts_each_sample_alike():
    def body(b, x):
        return b.rnn(x=x, initial_h=noise(1, 2), weight_ih=noise(2, 3), weight_hh=noise(2, 2))[1]

    graph, x, h = model_of(body, x=(4, 1, 3)).edit(), noise(6, 5, 3), noise(1, 2)
    graph.set_input("x", x.shape)
    for step in x:
        h = np.tanh(step @ noise(2, 3).T + h @ noise(2, 2).T)
    assert relative_error(graph.finish().predict({"x": x})["y"], h) < 1e-5


def test_the_description_follows_and_the_jit_runs_the_result(tmp_path):
    model = mil_mlir.load(ROOT / "utils/demo/attention.mlmodelc")
    graph = model.edit()
    graph.set_input("x", (range(1, 5), ct.RangeDim(2, 64, default=16), 64), "float32")
    graph.finish().optimize("mil-verify-coreml").save(tmp_path / "m.mlpackage")
    (array,) = (
        f.type.multiArrayType
        for f in ct.utils.load_spec(str(tmp_path / "m.mlpackage")).description.input
    )
    assert (list(array.shape), array.dataType) == ([1, 16, 64], 65568)
    assert [(r.lowerBound, r.upperBound) for r in array.shapeRange.sizeRanges] == [
        (1, 4),
        (2, 64),
        (64, 64),
    ]
    assert loader_faults(tmp_path / "m.mlpackage") == []
    x = noise(3, 32, 64).astype(np.float16)
    expected = np.concatenate([model.predict({"x": sample[None]})["y"] for sample in x])
    assert (
        relative_error(mil_mlir.load(tmp_path / "m.mlpackage").predict({"x": x})["y"], expected)
        < 1e-3
    )


def test_a_cast_at_the_input_is_reused():
    graph = model_of(lambda b, x: b.exp(x=b.cast(x=x, dtype="fp16")), x=(2,)).edit()
    graph.set_input("x", dtype=np.float16)
    assert kinds(graph.finish()) == {"exp": 1}


def test_a_state_is_resized_with_its_input():
    graph = mil_mlir.load(ROOT / "docs/examples/running-sum.mil", engine="reference").edit()
    graph.set_inputs({"x": (3,), "total": (3,)})
    model = graph.finish()
    state = model.make_state()
    sums = [model.predict({"x": [1, 2, 3]}, state)["y"].tolist() for _ in range(2)]
    assert sums == [[1, 2, 3], [2, 4, 6]]
