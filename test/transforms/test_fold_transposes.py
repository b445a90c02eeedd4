"""--mil-fold-transposes against NumPy, on each kind of op and on random programs."""

import itertools

import numpy as np
import pytest

from support import Packed, sample
from support.eager import Graph
from support.rewrites import Rewritten, rewrite

FOLD = "--mil-fold-transposes"


def layer_norm(x, *axes):
    g, extents = x.graph, [n if i in axes else 1 for i, n in enumerate(x.shape)]
    gamma = g.random(*(x.shape[a] for a in axes))
    centred = x.array - x.array.mean(axes, keepdims=True)
    result = centred / np.sqrt(x.array.var(axes, keepdims=True) + 1e-5) * gamma.reshape(extents)
    return x.op("layer_norm", result, axes=axes, gamma=gamma)


def pad(x):
    widths = [(0, 0)] * (len(x.shape) - 2) + [(1, 2), (0, 3)]
    return x.op("pad", np.pad(x.array, widths), pad=[1, 2, 0, 3], mode="constant")


def l2_norm(x):
    squares = np.square(x.array).sum((-3, -2, -1), keepdims=True)
    return x.op("l2_norm", x.array / np.sqrt(squares + 1e-6))


def rotate(x):
    low, high = x.split(3, (x.shape[3] + 1) // 2)
    return x * x.graph.const(x.graph.random(*x.shape[2:])) + x.graph.concat([high * -1, low], -1)


# Each keeps the rank, so that the inverse transpose can follow it.
ACROSS = {
    "elementwise": lambda x: (x * x).relu() - 2,
    "vector": lambda x: x.relu().binary("pow", np.arange(1, x.shape[-1] + 1)),
    "matrix": lambda x: x + x.graph.const(x.graph.random(*x.shape[-2:])),
    "input_vector": lambda x: x * x.graph.input(x.shape[1], 1, 1),
    "softmax": lambda x: x.softmax(-2),
    "reduce": lambda x: x - x.reduce("reduce_max", 0, -1),
    "slice": lambda x: x.slice(2, 1, 5, 2),
    "pad": pad,
    "tile": lambda x: x.tile(1, 2, 1, 3),
    "layer_norm": lambda x: layer_norm(x, 3),
    "cumsum": lambda x: x.op("cumsum", x.array.cumsum(0)),
    "reverse": lambda x: x.op("reverse", x.array[:, ::-1], axes=[1]),
    "rotate": rotate,
}


@pytest.mark.parametrize("name", ACROSS)
def test_pairs_cancel_across(name, tmp_path):
    g = Graph()
    for perm in itertools.permutations(range(4)):
        g.output(ACROSS[name](g.input(2, 3, 4, 5).transpose(*perm)).transpose(*np.argsort(perm)))
    assert rewrite(g, tmp_path, FOLD).ops["transpose"] == 0


def test_norms_move_only_where_their_axes_allow(tmp_path):
    g = Graph()
    g.output(
        l2_norm(g.input(2, 3, 4, 5).transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1),
        layer_norm(g.input(2, 3, 4).transpose(1, 2, 0), 0, 1).transpose(2, 0, 1),
        l2_norm(g.input(2, 3, 4, 5).transpose(1, 0, 2, 3)).transpose(1, 0, 2, 3),
        layer_norm(g.input(2, 3, 3).transpose(0, 2, 1), 1, 2).transpose(0, 2, 1),
    )
    assert rewrite(g, tmp_path, FOLD).ops["transpose"] == 4


@pytest.mark.parametrize(("batch", "dynamic"), [(1, []), (2, []), (1, [7])])
def test_head_transposes_disappear(batch, dynamic, tmp_path):
    g = Graph("ios17", dynamic=dynamic)
    x = g.input(batch, 7, 12)
    for _ in range(2):
        q, k, v = (x.linear(12).reshape(batch, -1, 3, 4).transpose(0, 2, 1, 3) for _ in range(3))
        weights = (q * 0.1).matmul(k.transpose(0, 1, 3, 2)).softmax()
        x = x + weights.matmul(v).transpose(0, 2, 1, 3).reshape(batch, -1, 12).linear(12)
    g.output(x)
    ops = rewrite(g, tmp_path, FOLD).ops
    assert set(ops) <= {"const", "matmul", "linear", "reshape", "add", "mul", "softmax"}


def reshape_at_run_time(x, axes, *rest):
    """To the extents of `x` along `axes`, and then `rest`, as coremltools spells that."""
    g, extents = x.graph, x.op("shape", np.int32(x.shape)).cast("uint16")
    picked = [extents.op("gather", extents.array[[i]], indices=[i]).cast("int32") for i in axes]
    shape = g.concat([*picked, g.const(np.int32(rest))], 0)
    return x.op("reshape", x.array.reshape(shape.array), shape=shape)


@pytest.mark.parametrize(("axes", "remaining"), [((0, 1), 0), ((1, 0), 2)])
def test_reshapes_with_two_dynamic_extents(axes, remaining, tmp_path):
    g = Graph(dynamic=[7, 11])
    heads = reshape_at_run_time(g.input(7, 11, 12).linear(12), axes, 3, 4).transpose(0, 2, 1, 3)
    mixed = heads.matmul(g.input(4, 4)).transpose(0, 2, 1, 3)
    g.output(reshape_at_run_time(mixed, axes, 12).linear(5))
    assert rewrite(g, tmp_path, FOLD).ops["transpose"] <= remaining


def test_einsum_absorbs(tmp_path):
    g = Graph()
    keys, queries = g.input(2, 4, 1, 5).transpose(0, 3, 2, 1), g.input(2, 4, 1, 3)
    x, y = g.input(2, 3, 4, 5).transpose(0, 2, 1, 3), g.input(2, 3, 6, 5).transpose(0, 3, 1, 2)
    a, b = g.input(4, 3, 5).transpose(2, 1, 0), g.input(6, 3, 4).transpose(2, 1, 0)
    g.output(
        keys.einsum(queries),
        x.einsum(y).transpose(0, 2, 3, 1),
        a.einsum(b, "chw,whr->chr").transpose(2, 1, 0),
    )
    assert rewrite(g, tmp_path, FOLD).ops["transpose"] == 0


def packed_bytes(dtype, values):
    return np.frombuffer(Packed(dtype, values).tobytes(), np.uint8)


def compressed_weights(g):
    rng = np.random.default_rng(1)
    indices, data = rng.integers(0, 64, (6, 2, 5)), rng.integers(-8, 8, (6, 2, 5))
    mask, scale = indices % 3 == 0, g.random(5)
    sparse = np.where(mask, g.random(6, 2, 5), np.float32(0))
    nonzero, blob = g.const(sparse[mask]), lambda a: g.program.const(a, blob=True)
    yield g.add(
        "constexpr_affine_dequantize", scale * np.float32(data - 1), scale=scale, axis=-1,
        quantized_data=blob(np.int8(data)), zero_point=np.int8(1),
    )  # fmt: skip
    if g.program.opset == "ios16":
        lut, shape = g.random(64), np.uint32(indices.shape)
        yield g.add(
            "constexpr_lut_to_dense", lut[indices], lut=lut, shape=shape,
            indices=blob(packed_bytes("uint6", indices)),
        )  # fmt: skip
        yield g.add(
            "constexpr_sparse_to_dense", sparse, nonzero_data=nonzero, shape=shape,
            mask=packed_bytes("uint1", mask),
        )  # fmt: skip
        return
    lut, scales = g.random(3, 1, 1, 64, 2), g.random(2, 2, 1)
    vectors = lut[np.arange(6)[:, None, None] // 2, 0, 0, indices]
    yield g.add(
        "constexpr_lut_to_dense", vectors.reshape(6, 2, 10), indices=Packed("uint6", indices),
        lut=g.const(lut), vector_axis=2,
    )  # fmt: skip
    yield g.add(
        "constexpr_blockwise_shift_scale", scales.repeat(3, 0) * np.float32(data),
        data=Packed("int4", data), scale=scales,
    )  # fmt: skip
    yield g.add(
        "constexpr_sparse_to_dense", sparse, nonzero_data=nonzero, mask=Packed("uint1", mask)
    )


@pytest.mark.parametrize("opset", ["ios16", "ios18"])
def test_weights_absorb_and_stay_compressed(opset, tmp_path):
    g = Graph(opset)
    weights = [g.const(g.random(6, 2, 5)), *compressed_weights(g)]
    g.output(*(w.transpose(2, 0, 1) + g.input(1) for w in weights))
    result = rewrite(g, tmp_path, FOLD)
    assert result.ops["transpose"] == 0
    assert result.text.count("= constexpr_") == len(weights) - 1
    before, after = (m / "weights/weight.bin" for m in (tmp_path / "model.mlmodelc", result.folder))
    assert after.stat().st_size < before.stat().st_size + 64 * len(weights)


def test_a_weight_that_functions_share_is_not_copied(tmp_path):
    g = Graph()
    g.output(g.const(g.random(6, 5)).transpose(1, 0) + g.input(1))
    model = g.program.save(tmp_path / "model.mlmodelc")
    head, _, function = g.program.text().removesuffix("}\n").partition("    func main")
    (model / "model.mil").write_text(f"{head}func main{function}func other{function}}}")
    assert Rewritten(model).then(FOLD).ops["transpose"] == 2


def random_program(g, rng):
    """Transposes among other ops, with axes of extent 1 and values that are used twice."""
    values = [g.input(*rng.choice([1, 2, 3, 4], rng.integers(2, 6)))]
    for _ in range(12):
        x = values[-1] if rng.random() < 0.8 else values[rng.integers(len(values))]
        rank, axis = len(x.shape), int(rng.integers(len(x.shape)))
        others = [v for v in values if v.shape == x.shape]
        other = others[rng.integers(len(others))]
        match rng.integers(13):
            case 0:
                x = x + other
            case 1:
                x = x * g.const(g.random(*x.shape[axis:]))
            case 2:
                x = x.reshape(*rng.permutation(x.shape))
            case 3 if axis > 0 and rank > 2:
                x = x.reshape(*x.shape[: axis - 1], -1, *x.shape[axis + 1 :])
            case 4:
                x = x.reduce("reduce_sum", axis, keep=rank < 3 or rng.random() < 0.5)
            case 5:
                x = x.softmax(axis).slice(axis, 1, 3)
            case 6:
                x = g.concat([x, other], axis)
            case 7:
                x = x.matmul(other, ty=True) * 0.25
            case 8 if rank < 4:
                x = x.linear(4)
            case _:
                x = x.transpose(*rng.permutation(rank))
        values.append(x)
    g.output(values[-1], values[rng.integers(1, len(values) - 1)].relu() + 1)


@pytest.mark.parametrize("seed", sample(range(9, 49), 15))
@pytest.mark.parametrize("dynamic", [[], [3]])
def test_random_programs(seed, dynamic, tmp_path):
    g, rng = Graph(dynamic=dynamic), np.random.default_rng(seed)
    for _ in range(60):
        random_program(g, rng)
    assert rewrite(g, tmp_path, FOLD).ops["transpose"] < g.program.text().count("= transpose(")
