"""--mil-optimize on the layers of today's networks and their near misses, against NumPy."""

import numpy as np
import pytest

from support import tool
from support.eager import Graph, softmax
from support.rewrites import Rewritten, rewrite

OPTIMIZE = "--mil-optimize"
FUSED = "scaled_dot_product_attention"
H, KEY_HEADS, L, S, E = 6, 2, 7, 11, 4


def optimized(g, tmp_path, *outputs, flag=OPTIMIZE):
    g.output(*outputs)
    return rewrite(g, tmp_path, flag)


def ops_of(result):
    return {kind: count for kind, count in result.ops.items() if kind != "const"}


def select(cond, a, b):
    arrays = [getattr(x, "array", x) for x in (cond, a, b)]
    return cond.graph.add("select", np.where(*arrays), cond=cond, a=a, b=b)


def fused(q, k, v, mask=None):
    scores = q.array.astype(float) @ k.array.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    result = softmax(scores + (0 if mask is None else mask.array)) @ v.array
    return q.graph.add(FUSED, result.astype(q.array.dtype), query=q, key=k, value=v, attn_mask=mask)


def spelled(q, k, v, mask=None):
    scores = q.matmul(k, ty=True) * q.shape[-1] ** -0.5
    return (scores if mask is None else scores + mask).softmax().matmul(v)


def gather_heads(x, indices):
    return x.op("gather", x.array[:, indices], indices=indices, axis=1)


def with_group_axis(x):
    return x.op("expand_dims", x.array[:, :, None], axes=[2])


def interleave(parts, axis):
    stacked = np.stack([x.array for x in parts], axis + 1)
    result = stacked.reshape(*stacked.shape[:axis], -1, *stacked.shape[axis + 2 :])
    return parts[0].graph.add("concat", result, values=parts, axis=axis, interleave=True)


def stack(parts, axis):
    result = np.stack([x.array for x in parts], axis)
    return parts[0].graph.add("stack", result, values=parts, axis=axis)


REPEATS = {
    "tile": lambda x: with_group_axis(x).tile(1, 1, 3, 1, 1).reshape(1, H, -1, E),
    "concat": lambda x: x.graph.concat([with_group_axis(x)] * 3, 2).reshape(1, H, -1, E),
    "slices": lambda x: x.graph.concat([head for head in x.split(1, 1) for _ in range(3)], 1),
    "interleave": lambda x: interleave([x] * 3, 1),
    "stack": lambda x: stack([x] * 3, 2).reshape(1, H, -1, E),
    "gather": lambda x: gather_heads(x, [0, 0, 0, 1, 1, 1]),
}


def grouped(g, repeat, attend):
    q, k, v = g.input(1, H, L, E), g.input(1, KEY_HEADS, S, E), g.input(1, KEY_HEADS, S, E)
    return attend(q, repeat(k), repeat(v), g.input(1, 1, 1, S))


@pytest.mark.parametrize("attend", [spelled, fused])
@pytest.mark.parametrize("dynamic", [[], [L, S]])
def test_repeated_key_heads_are_not_copied(attend, dynamic, tmp_path):
    g = Graph(dynamic=dynamic)
    result = optimized(g, tmp_path, *(grouped(g, repeat, attend) for repeat in REPEATS.values()))
    assert ops_of(result) == {FUSED: len(REPEATS), "reshape": 2 * len(REPEATS)}
    source = tmp_path / "model.mlmodelc"
    Rewritten(source).check(g, engine="jit")
    plan = tool("mil-opt", source, "--mil-print-plan").stdout
    # Flexible queries get a kernel for many and one for few, which copies only the mask.
    attentions = len(REPEATS) * (2 if dynamic else 1)
    masks = [f"in{4 * index + 3}" for index in range(len(REPEATS)) if dynamic]
    assert plan.count("launch attention") == attentions
    assert all(f"launch map({mask})" in plan for mask in masks)
    assert plan.count("launch ") == attentions + len(masks)


def test_heads_in_no_regular_order_stay_gathered(tmp_path):
    g = Graph()
    y = grouped(g, lambda x: gather_heads(x, [0, 1, 1, 0, 0, 0]), fused)
    assert ops_of(optimized(g, tmp_path, y)) == {FUSED: 1, "gather": 2}


def test_grouping_adds_no_tile(tmp_path):
    g = Graph()
    y = spelled(g.input(1, H, L, E), g.input(1, 1, S, E), g.input(1, 1, S, E), g.input(1, 1, L, S))
    ops = optimized(g, tmp_path, y).ops
    assert (ops[FUSED], ops["tile"]) == (1, 0)


def test_unscaled_fp16_attention_stays(tmp_path):
    g = Graph(dtype=np.float16)
    y = g.input(1, H, L, E).matmul(g.input(1, H, S, E), ty=True).softmax()
    y = y.matmul(g.input(1, H, S, E))
    assert ops_of(optimized(g, tmp_path, y)) == {"matmul": 2, "softmax": 1}


def test_attention_is_not_fused_at_the_price_of_transposes(tmp_path):
    g = Graph()
    q, k, v = g.input(1, H, L, E), g.input(1, H, E, S), g.input(1, H, S, E)
    y = (q.matmul(k) * 0.5 + g.input(1, 1, L, S)).softmax().matmul(v)
    assert optimized(g, tmp_path, y).ops["transpose"] == 0


def masked_layers(g, fill, extra_mask=False):
    """Two layers under one mask, whose second row is all blocked."""
    visible = g.random(L, S) > 0
    visible[1] = False
    visible, x = g.given(visible[None, None]), g.input(1, H, L, E)
    for _ in range(2):
        scores = select(visible, x.matmul(g.input(1, H, S, E), ty=True) * 0.5, g.dtype(fill))
        if extra_mask:
            scores += g.input(1, 1, 1, S)
        x = scores.softmax().matmul(g.input(1, H, S, E))
    return x


@pytest.mark.parametrize(
    ("dtype", "fill", "extra_mask", "count"),
    [
        (np.float16, -65504, False, 2),
        (np.float32, -1e4, False, 2),
        (np.float32, np.finfo(np.float32).min, True, 2),
        (np.float32, -1e4, True, 0),
        (np.float32, -30, False, 0),
    ],
)
def test_a_finite_fill_keeps_blocked_rows_even(dtype, fill, extra_mask, count, tmp_path):
    g = Graph(dtype=dtype)
    result = optimized(g, tmp_path, masked_layers(g, fill, extra_mask))
    assert result.ops[FUSED] == count
    source = Rewritten(tmp_path / "model.mlmodelc").check(g, engine="jit")
    source.then("--mil-split-attention=layout=einsum key-tile=4").check(g)


def rounded(x, step):
    steps = np.int8(np.clip(np.rint(x.array / np.float32(step)), -128, 127))
    whole = x.graph.add("quantize", steps, input=x, scale=np.float32(step), output_dtype="int8")
    return x.graph.add("dequantize", steps * np.float32(step), input=whole, scale=np.float32(step))


def test_quantized_scores_are_matched_and_keep_their_rounding(tmp_path):
    g = Graph()
    scores = rounded(g.input(1, H, L, E).matmul(g.input(1, H, S, E), ty=True) * 0.5, 1 / 8)
    weights = rounded(rounded(scores + g.input(1, 1, 1, S), 1 / 4).softmax(), 1 / 64)
    y = weights.matmul(g.input(1, H, S, E))
    tiled = optimized(g, tmp_path, y, flag="--mil-split-attention=layout=einsum")
    assert (tiled.ops["einsum"], tiled.ops["quantize"]) == (2 * H, 3 * H)
    merged = tiled.then("--mil-merge-attention").check(g)
    assert (merged.ops["softmax"], merged.ops["quantize"]) == (1, 3)
    dropped = merged.then("--mil-merge-attention=drop-quantization")
    assert (dropped.ops[FUSED], dropped.ops["quantize"]) == (1, 0)


def rsqrt(x):
    return x.op("rsqrt", 1 / np.sqrt(x.array), epsilon=x.array.dtype.type(0))


def sqrt(x):
    return x.op("sqrt", np.sqrt(x.array))


def mean_square(x):
    return (x * x).reduce("reduce_mean", -1) + 0.125


RMS_NORMS = {
    "rsqrt": lambda x: x * rsqrt(mean_square(x)),
    "quotient": lambda x: x / sqrt(mean_square(x)),
    "power": lambda x: mean_square(x).binary("pow", -0.5) * x,
    "sum": lambda x: x * rsqrt((x * x).reduce("reduce_sum", -1) / x.shape[-1] + 0.125),
}


@pytest.mark.parametrize("name", RMS_NORMS)
def test_rms_norm_is_four_ops_and_its_scale_none(name, tmp_path):
    g = Graph(dtype=np.float16, dynamic=[L])
    x = RMS_NORMS[name](g.input(1, L, 16)) * g.const(g.random(16))
    result = optimized(g, tmp_path, x.linear(16), x.linear(8))
    assert ops_of(result) == {"mul": 2, "reduce_mean": 1, "rsqrt": 1, "linear": 2}


def test_rms_norm_overflows_fp16_no_sooner(tmp_path):
    g = Graph(dtype=np.float16)
    x = g.given(np.full((2, 64), 200, np.float16))
    optimized(g, tmp_path, RMS_NORMS["rsqrt"](x)).check(g, "--precision=fp16")


def layer_norm(x):
    g, centred = x.graph, x.array - x.array.mean(-1, keepdims=True)
    gamma, beta = g.const(g.random(x.shape[-1])), g.const(g.random(x.shape[-1]))
    result = centred / np.sqrt(x.array.var(-1, keepdims=True) + 1e-5) * gamma.array + beta.array
    return x.op("layer_norm", result, axes=[-1], gamma=gamma, beta=beta)


@pytest.mark.parametrize("has_other_use", [False, True])
def test_scale_and_shift_go_into_all_products_or_none(has_other_use, tmp_path):
    g = Graph()
    x = layer_norm(g.input(L, 16))
    outputs = [x.linear(16), x.linear(8), *[x.relu()] * has_other_use]
    text = optimized(g, tmp_path, *outputs).text
    assert ("gamma" in text, "beta" in text) == (has_other_use, has_other_use)


def test_a_scale_stays_before_a_weight_that_has_another_use(tmp_path):
    g = Graph()
    w, x = g.const(g.random(16, 16)), g.input(L, 16)
    pair = [y.op("linear", y.array @ w.array.T, weight=w) for y in (x * g.const(g.random(16)), x)]
    assert optimized(g, tmp_path, *pair).ops["mul"] == 1


def test_zero_biases_go(tmp_path):
    g = Graph()
    x, w, zeros = g.input(1, 16, L), g.random(16, 16, 1), np.zeros(16, np.float32)
    y = x.op("conv", w[..., 0] @ x.array, weight=g.const(w), bias=g.const(zeros)).relu()
    result = optimized(g, tmp_path, y + g.const(zeros[:, None]))
    assert ops_of(result) == {"conv": 1, "relu": 1}
    assert "bias" not in result.text


def block(x, attend, keys=lambda k: k):
    batch, _, width = x.shape
    q, k, v = (x.linear(width).reshape(batch, -1, H, E).transpose(0, 2, 1, 3) for _ in range(3))
    return attend(q, keys(k), v).transpose(0, 2, 1, 3).reshape(batch, -1, width).linear(width)


@pytest.mark.parametrize(("batch", "dynamic"), [(1, []), (2, []), (1, [L])])
def test_one_transpose_and_one_bias_remain_before_the_output(batch, dynamic, tmp_path):
    g = Graph(dynamic=dynamic)
    result = optimized(g, tmp_path, block(g.input(batch, L, H * E), fused))
    assert (result.ops["transpose"], result.ops["add"], result.ops["matmul"]) == (1, 1, 3)
    result.check(g, engine="jit")
    assert result.then("--mil-channels-first").check(g).ops["conv"] == 4
    quantized = result.then("--mil-quantize=min-size=100 bits=8")
    assert quantized.shapes("constexpr_blockwise_shift_scale") == [(H * E, H * E)] * 4


def test_biases_leave_unfused_attention_too(tmp_path):
    g = Graph("ios17")
    result = optimized(g, tmp_path, block(g.input(1, L, H * E), spelled))
    assert (result.ops["transpose"], result.ops["add"]) == (0, 2)


def test_biases_stay_where_they_matter(tmp_path):
    g = Graph("ios17")
    x = g.input(1, L, H * E)
    optimized(
        g,
        tmp_path,
        block(x, spelled, keys=lambda k: k * g.input(L, E)),
        block(x, lambda q, k, v: q.matmul(k, ty=True).softmax(2).matmul(v)),
        block(x, lambda q, k, v: (q.matmul(k, ty=True).softmax() * 0.5).matmul(v)),
        block(x, lambda q, k, v: spelled(q, k, v) + k),
        block(x, lambda q, k, v: spelled(q, k, k)),
    )


def test_transposes_cross_the_batch_axes_of_fused_attention(tmp_path):
    g = Graph()
    q, k, v = (g.input(H, 2, n, E).transpose(1, 0, 2, 3) for n in (L, S, S))
    y = fused(q, k, v, g.input(L, S)).transpose(1, 0, 2, 3)
    assert ops_of(optimized(g, tmp_path, y)) == {FUSED: 1}


def test_a_channels_last_block_becomes_convolutions(tmp_path):
    g = Graph()
    x = g.input(2, 8, 3, 5)
    inner = layer_norm(x.transpose(0, 2, 3, 1)).linear(16).relu().linear(8)
    result = optimized(g, tmp_path, inner.transpose(0, 3, 1, 2) + x)
    assert ops_of(result) == {"layer_norm": 1, "conv": 2, "relu": 1, "add": 1}


def test_convolutions_of_sequences_go_on_to_the_neural_engine_layout(tmp_path):
    g = Graph()
    y = g.input(2, 8, L).transpose(0, 2, 1).linear(16).relu().linear(8).transpose(0, 2, 1)
    result = optimized(g, tmp_path, y)
    assert ops_of(result) == {"conv": 2, "relu": 1}
    moved = result.then("--mil-quantize=min-size=100", "--mil-channels-first")
    assert moved.shapes("conv") == [(2, 16, 1, L), (2, 8, 1, L)]
    result.then("--mil-channels-first").check(g)


def rotate_halves(x, cos, sin):
    low, high = x.slice(3, 0, E // 2), x.slice(3, E // 2, E)
    return x * cos + x.graph.concat([high * -1, low], -1) * sin


def rotate_pairs(x, cos, sin):
    even, odd = x.slice(3, 0, E, 2), x.slice(3, 1, E, 2)
    return x * cos + stack([odd * -1, even], 4).reshape(1, H, -1, E) * sin


def rotate_each_half(x, cos, sin):
    low, high = x.slice(3, 0, E // 2), x.slice(3, E // 2, E)
    return x.graph.concat([low * cos - high * sin, sin * low + high * cos], 3)


@pytest.mark.parametrize("dynamic", [[], [L]])
@pytest.mark.parametrize(
    ("rotate", "width", "each", "shared"),
    [(rotate_halves, E, 5, 1), (rotate_pairs, E, 6, 1), (rotate_each_half, E // 2, 5, 3)],
)
def test_rotary_embeddings_share_their_signs(rotate, width, each, shared, dynamic, tmp_path):
    g = Graph(dynamic=dynamic)
    cos, sin = g.input(L, width), g.input(L, width)
    result = optimized(g, tmp_path, *(rotate(g.input(1, H, L, E), cos, sin) for _ in range(4)))
    assert sum(ops_of(result).values()) == 4 * each + shared


def clip(x, low, high):
    return x.op("clip", x.array.clip(low, high), alpha=np.float32(low), beta=np.float32(high))


def relu6(x):
    return x.op("relu6", x.array.clip(0, 6))


def sigmoid_hard(x):
    result = (x.array / 6 + 0.5).clip(0, 1)
    return x.op("sigmoid_hard", result, alpha=np.float32(1 / 6), beta=np.float32(0.5))


def thresholded_swish(x, threshold):
    kept = np.where(x.array >= threshold, x.array, 0)
    x = x.op("thresholded_relu", kept, alpha=np.float32(threshold))
    return x * sigmoid_hard(x)


@pytest.mark.parametrize(
    ("activation", "ops"),
    [
        (lambda x: relu6(x + 3) / 6, {"sigmoid_hard": 1}),
        (lambda x: clip(x * 0.2 + 0.5, 0, 1), {"sigmoid_hard": 1}),
        (lambda x: clip(x, -3, 3) / 6 + 0.5, {"sigmoid_hard": 1}),
        (lambda x: x * relu6(x + 3) / 6, {"sigmoid_hard": 1, "mul": 1}),
        (lambda x: x * (clip(x + 3, 0, 6) * (1 / 6)), {"sigmoid_hard": 1, "mul": 1}),
        (lambda x: thresholded_swish(x, -3), {"sigmoid_hard": 1, "mul": 1}),
        (lambda x: thresholded_swish(x, -2), {"thresholded_relu": 1, "sigmoid_hard": 1, "mul": 1}),
        (lambda x: relu6(x + 3) / 5, {"add": 1, "relu6": 1, "real_div": 1}),
    ],
)
def test_hard_activations(activation, ops, tmp_path):
    g = Graph()
    x = g.given(np.linspace(-7, 7, 57, dtype=np.float32))
    assert ops_of(optimized(g, tmp_path, activation(x))) == ops
