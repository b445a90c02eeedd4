"""Merging and splitting attention, against NumPy's evaluation of each spelling."""

import functools
import operator

import numpy as np
import pytest

from support import sample, tool
from support.containers import loader_faults
from support.eager import Graph, softmax
from support.rewrites import Rewritten, rewrite

MERGE = "--mil-merge-attention"
FUSED = "scaled_dot_product_attention"
# All different, so that a mixed-up axis shows. Tiles of 3 queries or 4 keys leave one over.
B, H, L, S, E, V = 2, 6, 7, 13, 4, 5


def split(options):
    return f"--mil-split-attention={options}"


def total(terms):
    return functools.reduce(operator.add, terms)


def additive_mask(g, *shape, keys=-1):
    """The first five keys are masked for every query, so a tile of four is wholly masked."""
    mask = g.random(*shape)
    np.moveaxis(mask, keys, 0)[:5] = -np.inf
    return g.given(mask)


def bool_mask(g, *shape):
    return g.given((g.random(*shape) > 0) & (np.arange(S) > 4) | (np.arange(S) == 8))


def select(g, cond, a, b):
    arrays = [getattr(x, "array", x) for x in (cond, a, b)]
    return g.add("select", np.where(*arrays), cond=cond, a=a, b=b)


def heads(g, key_heads=H):
    return g.input(B, H, L, E), g.input(B, key_heads, S, E), g.input(B, key_heads, S, V)


def channels_first(g, key_heads=H):
    q, k = g.input(B, H * E, 1, L), g.input(B, key_heads * E, 1, S)
    return q, k.transpose(0, 3, 2, 1), g.input(B, key_heads * V, 1, S)


def repeat_heads(x):
    b, h, s, e = x.shape
    return x.reshape(b, h, 1, s, e).tile(1, 1, H // h, 1, 1).reshape(b, H, s, e)


def fused_op(g, q, k, v, mask=None):
    scores = q.array.astype(float) @ k.array.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if mask is not None:
        is_bool = mask.array.dtype == bool
        scores = np.where(mask.array, scores, -np.inf) if is_bool else scores + mask.array
    result = (softmax(scores) @ v.array).astype(g.dtype)
    return g.add(FUSED, result, query=q, key=k, value=v, attn_mask=mask)


def fused_with_bool_mask(g):
    return fused_op(g, *heads(g), bool_mask(g, L, S))


def fused_with_repeated_keys(g):
    q, k, v = heads(g, 2)
    return fused_op(g, q, repeat_heads(k), repeat_heads(v), additive_mask(g, B, 1, L, S))


def scaled_scores(g):
    q, k, v = heads(g)
    return (q.matmul(k, ty=True) * 0.375 + additive_mask(g, 1, 1, L, S)).softmax().matmul(v)


def scaled_operands(g):
    q, k, v = (g.input(B, n, H * e).reshape(B, -1, H, e) for n, e in [(L, E), (S, E), (S, V)])
    scores = (q * E**-0.25).transpose(0, 2, 1, 3).matmul((k * E**-0.25).transpose(0, 2, 3, 1))
    return scores.softmax().matmul(v.transpose(0, 2, 1, 3))


def rank_two(g):
    q, k, v = g.input(L, E), g.input(S, E), g.input(S, V)
    return (q.matmul(k, ty=True) / 3).softmax().matmul(v)


def all_transposed(g):
    q, k, v = g.input(H, E, L), g.input(H, E, S), g.input(H, V, S)
    return v.matmul((additive_mask(g, S, 1, keys=0) + k.matmul(q, tx=True)).softmax(1))


def several_masks(g):
    q, k, v = heads(g)
    scores = (q.matmul(k, ty=True) + g.input(1, H, L, S)) * 0.5 - g.input(B, 1, 1, S)
    return select(g, bool_mask(g, L, S), scores, g.dtype(-np.inf)).softmax().matmul(v)


def masked_fill(g):
    q, k, v = heads(g)
    hidden = g.given(np.arange(S) < 5)
    return select(g, hidden, g.dtype(-np.inf), q.matmul(k, ty=True)).softmax().matmul(v)


def repeated_keys(g):
    q, k, v = heads(g, 2)
    scores = q.matmul(repeat_heads(k), ty=True) * 0.5 + additive_mask(g, 1, 1, L, S)
    return scores.softmax().matmul(repeat_heads(v))


def one_key_head(g):
    q, k, v = heads(g, 1)
    return (q.matmul(k, ty=True) + additive_mask(g, 1, H, 1, S)).softmax().matmul(v)


def per_head_einsum(g):
    q, k, v = channels_first(g)
    mask = additive_mask(g, B, S, 1, 1, keys=1)
    parts = zip(q.split(1, E), k.split(3, E), v.split(1, V), strict=True)
    return g.concat([v.einsum((k.einsum(q) * 0.5 + mask).softmax(1)) for q, k, v in parts], 1)


def sliced_heads_and_queries(g):
    q, k, v = channels_first(g)
    q, mask = q * 0.5, additive_mask(g, 1, S, H, L, keys=1)

    def piece(h, i):
        queries = q.slice(1, h * E, h * E + E).slice(3, i, i + 3)
        scores = k.slice(3, h * E, h * E + E).einsum(queries)
        weights = (scores + mask.slice(2, h, h + 1).slice(3, i, i + 3)).softmax(1)
        return v.slice(1, h * V, h * V + V).einsum(weights)

    return g.concat([g.concat([piece(h, i) for i in range(0, L, 3)], 3) for h in range(H)], 1)


def sliced_queries(g):
    q, k, v = heads(g)
    mask = additive_mask(g, L, S)
    pieces = [
        (q.slice(2, i, j).matmul(k, ty=True) * 0.5 + mask.slice(0, i, j)).softmax().matmul(v)
        for i, j in [(0, 2), (2, 4), (4, 6), (6, 7)]
    ]
    return functools.reduce(lambda a, b: g.concat([a, b], -2), pieces)


def tiled_values(g):
    q, k, v = channels_first(g, 2)
    keys, values, mask = k.split(3, E), v.split(1, V), additive_mask(g, 1, S, 1, L, keys=1)
    results = []
    for h, query in enumerate(q.split(1, E)):
        weights = (keys[h // 3].einsum(query) * 0.5 + mask).softmax(1)
        tiles = zip(weights.split(1, 4), values[h // 3].split(3, 4), strict=True)
        a, b, c, d = (value.einsum(weight * 16) for weight, value in tiles)
        results.append(((a + c) + (d + b)) * (1 / 16))
    return g.concat(results, 1)


def tiled_softmax(g, rescale_sums=True):
    q, k, v = g.input(B, H, E, L) * 0.5, g.input(B, H, E, S), g.input(B, H, V, S)
    tiles = zip(k.split(3, 4), g.input(B, 1, 1, S).split(3, 4), strict=True)
    scores = [q.matmul(keys, tx=True) + mask for keys, mask in tiles]
    peaks = [s.reduce("reduce_max", 3) for s in scores]
    powers = [(s - m).exp() for s, m in zip(scores, peaks, strict=True)]
    peak = g.concat(peaks, 3).reduce("reduce_max", 3)
    factors = [(m - peak).exp() for m in peaks]
    sums = [p.reduce("reduce_sum", 3) for p in powers]
    if rescale_sums:
        sums = [s * f for s, f in zip(sums, factors, strict=True)]
    terms = zip(v.split(3, 4), powers, factors, strict=True)
    weighted = total(v.matmul(p, ty=True) * f.transpose(0, 1, 3, 2) for v, p, f in terms)
    return weighted / total(sums).transpose(0, 1, 3, 2)


def running_softmax(g):
    q, k, v = heads(g)
    peak = weighted = norm = None
    for keys, values in zip(k.split(2, 4), v.split(2, 4), strict=True):
        scores = q.matmul(keys, ty=True)
        new_peak = scores.reduce("reduce_max", 3)
        new_peak = new_peak.binary("maximum", peak) if peak else new_peak
        powers = (scores - new_peak).exp()
        term, part = powers.matmul(values), powers.reduce("reduce_sum", 3)
        if peak:
            factor = (peak - new_peak).exp()
            term, part = weighted * factor + term, factor * norm + part
        peak, weighted, norm = new_peak, term, part
    return weighted / norm


def packed_projection(g):
    """Each head's query, key and value lie side by side in one tensor."""
    parts = g.input(B, L, H * 3 * E).split(2, E)
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return g.concat([q.matmul(k, ty=True).softmax().matmul(v) for q, k, v in triples], 2)


def separate_heads(g):
    operands = [(g.input(B, L, E) * 0.5, g.input(B, S, E), g.input(B, S, V)) for _ in range(H)]
    return g.concat([q.matmul(k, ty=True).softmax().matmul(v) for q, k, v in operands], 2)


def reversed_heads(g):
    q, k, v = (x.split(1, 1) for x in heads(g))
    pieces = [q[h].matmul(k[-1 - h], ty=True).softmax().matmul(v[h]) for h in range(H)]
    return g.concat(pieces, 1)


UNFUSED = [
    scaled_scores, scaled_operands, rank_two, all_transposed, several_masks, masked_fill,
    repeated_keys, one_key_head, per_head_einsum, sliced_heads_and_queries, sliced_queries,
    tiled_values, tiled_softmax, running_softmax, packed_projection, separate_heads, reversed_heads,
]  # fmt: skip
LAYOUTS = [*UNFUSED, fused_with_bool_mask, fused_with_repeated_keys]


def build(*layouts, **options):
    g = Graph(**options)
    g.output(*(layout(g) for layout in layouts))
    return g


def assert_fused(result, count):
    assert result.ops[FUSED] == count
    assert not {"softmax", "matmul", "einsum", "exp"} & set(result.ops)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_becomes_one_fused_op(layout, tmp_path):
    result = rewrite(build(layout), tmp_path, MERGE)
    assert_fused(result, 1)
    assert result.ops["concat"] == {separate_heads: 3, reversed_heads: 1}.get(layout, 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_earlier_opsets_get_one_batched_attention(dtype, tmp_path):
    ops = rewrite(build(*UNFUSED, opset="ios16", dtype=dtype), tmp_path, MERGE).ops
    assert (ops["softmax"], ops["matmul"]) == (len(UNFUSED), 2 * len(UNFUSED))
    assert not {FUSED, "einsum", "exp"} & set(ops)


def test_the_jit_reads_each_layout(tmp_path):
    g = build(*LAYOUTS)
    Rewritten(g.program.save(tmp_path / "m.mlmodelc")).check(g, engine="jit")


SPLITS = [
    "heads=1", "heads=2", "heads=4", "query-tile=3", "query-tile=1", "key-tile=4",
    "heads=4 query-tile=3 key-tile=6", "layout=einsum", "layout=einsum query-tile=6 key-tile=6",
    "max-score-bytes=400",
]  # fmt: skip


@pytest.mark.parametrize("options", SPLITS)
def test_split_then_merge(options, tmp_path):
    g = build(*LAYOUTS)
    tiled = rewrite(g, tmp_path, split(options))
    assert tiled.ops[FUSED] == 0
    assert tiled.ops["matmul"] == 0 or "einsum" not in options
    assert tiled.ops["softmax"] == 0 or "key-tile" not in options
    assert_fused(tiled.then(MERGE).check(g), len(LAYOUTS))


@pytest.mark.parametrize(
    ("options", "kind", "shapes"),
    [
        ("heads=4", "softmax", [(B, 4, L, S), (B, 2, L, S)]),
        ("query-tile=3", "softmax", [(B, H, 3, S), (B, H, 3, S), (B, H, 1, S)]),
        ("key-tile=6", "real_div", [(B, H, L, n) for n in (6, 6, 1, 1, 1, 1)]),
        ("layout=einsum", "softmax", [(B, S, 1, L)] * H),
        (f"max-score-bytes={4 * B * 5 * L * S}", "softmax", [(B, 3, L, S)] * 2),
    ],
)
def test_tiles_have_the_sizes_asked_for(options, kind, shapes, tmp_path):
    assert rewrite(build(scaled_scores), tmp_path, split(options)).shapes(kind) == shapes


@pytest.mark.parametrize("limit", sample([200, 2000, 30000, 50000], 2))
def test_no_scores_exceed_the_limit(limit, tmp_path):
    g = Graph()
    g.output(fused_op(g, g.input(1, 2, 70, 1), g.input(1, 2, 150, 1), g.input(1, 2, 150, 1)))
    assert 4 * rewrite(g, tmp_path, split(f"max-score-bytes={limit}")).largest("matmul") <= limit


@pytest.mark.parametrize("dynamic", [[L], [S], [L, S], [L, S, 11]])
@pytest.mark.parametrize("options", ["heads=2 query-tile=3 key-tile=4", "layout=einsum"])
def test_dynamic_extents(dynamic, options, tmp_path):
    g = Graph(dynamic=dynamic)
    for key_heads in (H, 1):
        q, k, v = g.input(11, H, L, E), g.input(11, key_heads, S, E), g.input(11, key_heads, S, V)
        g.output((q.matmul(k, ty=True) + additive_mask(g, 11, 1, L, S)).softmax().matmul(v))
    tiled = rewrite(g, tmp_path, split(options))
    assert tiled.ops["matmul"] + tiled.ops["einsum"] >= 12
    assert_fused(tiled.then(MERGE).check(g), 2)


@pytest.mark.parametrize(
    ("flag", "softmaxes"), [(split("layout=einsum"), H), ("--mil-channels-first", 0)]
)
def test_coremltools_loads_the_heads_of_a_dynamic_batch(flag, softmaxes, tmp_path):
    g = Graph(dynamic=[11])
    g.output(fused_op(g, g.input(11, H, L, E), g.input(11, H, S, E), g.input(11, H, S, V)))
    g.program.set_ranges(
        **{
            name: [[1, 11], *([n, n] for n in array.shape[1:])]
            for name, array in g.program.inputs.items()
        }
    )
    assert rewrite(g, tmp_path, flag).ops["softmax"] == softmaxes
    package = tmp_path / "heads.mlpackage"
    said = tool("mil-opt", tmp_path / "model.mlmodelc", flag, "-o", package).stderr
    assert loader_faults(package) == []
    assert "run --mil-fix-shapes" in said


def test_inner_values_with_other_uses_survive(tmp_path):
    g = Graph()
    q, k, v = (x.split(1, 2) for x in heads(g))
    weights = [q[i].matmul(k[i], ty=True).softmax() for i in range(3)]
    pieces = [weights[i].matmul(v[i]) for i in range(3)]
    g.output(g.concat(pieces, 1), weights[0], pieces[2])
    result = rewrite(g, tmp_path, MERGE)
    assert sorted(result.shapes(FUSED)) == [(B, 2, L, V), (B, H, L, V)]
    assert result.ops["softmax"] == 1


def test_near_misses_keep_their_results(tmp_path):
    g = Graph()
    q, k, v = heads(g)
    scores = q.matmul(k, ty=True)
    weights, values = scores.softmax().split(3, 4), v.split(2, 4)
    products = [w.matmul(x) for w, x in zip(weights, values, strict=True)]
    nothing_attends = g.given(np.zeros((L, S), bool))
    g.output(
        scores.softmax(2).matmul(v),
        (scores.softmax() * g.input(S)).matmul(v),
        select(g, nothing_attends, scores, np.float32(-30)).softmax().matmul(v),
        scores.exp().matmul(v),
        scores.relu().softmax().matmul(v),
        total(products[:3]),
        total([*products[:3], products[3] * 2]),
        total([*products[:2], weights[1].matmul(values[2]), products[3]]),
        tiled_softmax(g, rescale_sums=False),
    )
    assert rewrite(g, tmp_path, MERGE).ops[FUSED] == 0


def test_tiles_that_subtract_their_own_maximum_keep_their_results(tmp_path):
    g = Graph()
    q, weighted, sums = g.input(1, 3, 4), [], []
    for _ in range(2):
        scores = q.matmul(g.input(1, 4, 4), ty=True)
        powers = ((scores - scores.reduce("reduce_max", 2)) * 0.5).exp()
        weighted.append(powers.matmul(g.input(1, 4, 4)))
        sums.append(powers.reduce("reduce_sum", 2))
    g.output(total(weighted) / total(sums))
    rewrite(g, tmp_path, "--mil-merge-attention")


def overflow_hazards(g):
    q, k, v = heads(g)
    large = g.given(np.float16(np.sign(q.array) * 40000))
    tiny = g.given(k.array * np.float16(1e-4))
    loud = g.given(np.float16(np.abs(v.array).clip(1, 2) * 30000))
    flat = g.given(np.zeros_like(q.array))
    positive = g.given(np.full_like(q.array, 160)), g.given(np.full_like(k.array, 160))
    return [
        large.matmul(tiny, ty=True).softmax().matmul(v),
        (positive[0] * 0.25).matmul(positive[1], ty=True).softmax().matmul(v),
        fused_op(g, *positive, v),
        flat.matmul(k, ty=True).softmax().matmul(loud),
    ]


@pytest.mark.parametrize("flag", [MERGE, split("heads=2"), split("layout=einsum key-tile=4")])
def test_nothing_new_overflows_fp16(flag, tmp_path):
    g = Graph(dtype=np.float16)
    g.output(*overflow_hazards(g))
    rewrite(g, tmp_path, flag).check(g, "--precision=fp16")


def test_fp32_softmax_in_an_fp16_model(tmp_path):
    g = Graph(dtype=np.float16)
    q, k, v = heads(g)
    g.output((q.matmul(k, ty=True) * 0.5).cast("fp32").softmax().cast("fp16").matmul(v))
    assert +rewrite(g, tmp_path, MERGE).ops == {FUSED: 1}


def test_too_many_tiles_are_refused(tmp_path):
    g = Graph()
    g.output(fused_op(g, g.input(1, 200, 1), g.input(1, 200, 1), g.input(1, 200, 1)))
    model, out = g.program.save(tmp_path / "m.mlmodelc"), tmp_path / "out.mil"
    done = tool("mil-opt", model, split("query-tile=1 key-tile=1"), "-o", out, status=1)
    assert "more than 16384 tiles" in done.stderr
    assert not out.exists()
