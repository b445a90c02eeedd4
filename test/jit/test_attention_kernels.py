"""Both attention kernels against NumPy."""

import numpy as np
import pytest

from support.program import Program, Type
from support.tools import run

rng = np.random.default_rng(0)


@pytest.mark.parametrize("is_flexible", [False, True])
def test_ragged_and_masked(tmp_path, cpu, is_flexible):
    p, expected = Program(), {}
    for queries, keys, depth, width in (
        (1, 150, 40, 72),
        (3, 70, 64, 64),
        (70, 101, 24, 19),
        (130, 67, 8, 8),
    ):
        q, k, v = (
            3 * rng.standard_normal((2, 3, *shape), np.float32)
            for shape in [(queries, depth), (keys, depth), (keys, width)]
        )
        # The first block of keys is wholly masked for some queries.
        mask = rng.standard_normal((2, 1, queries, keys), np.float32)
        mask[0, :, ::2, :66] = -np.inf
        scores = q.astype(float) @ k.swapaxes(2, 3) / depth**0.5 + mask
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        name, length = f"y{queries}", None if is_flexible else keys
        expected[name] = weights / weights.sum(-1, keepdims=True) @ v
        result = p.op(
            "scaled_dot_product_attention",
            Type("fp32", expected[name].shape),
            name,
            query=p.input(f"q{queries}", q),
            key=p.input(f"k{queries}", k, (2, 3, length, depth)),
            value=p.input(f"v{queries}", v, (2, 3, length, width)),
            attn_mask=p.input(f"m{queries}", mask, (2, 1, queries, length)),
        )
        p.output(result)
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu)
    for name, want in expected.items():
        np.testing.assert_allclose(got[name], want, atol=1e-4)


@pytest.mark.parametrize("is_flexible", [False, True])
def test_fast_precision_skips_hidden_keys(tmp_path, cpu, is_flexible):
    p, expected, keys = Program(), {}, 400
    for queries, mask_rows in (1, 1), (3, 3), (70, 70), (69, 1):
        q, k, v = (rng.standard_normal((3, n, 8), np.float32) for n in (queries, keys, keys))
        # Causal, with a gap of whole blocks and a hidden end. The last head sees nothing.
        mask = rng.standard_normal((3, mask_rows, keys), np.float32)
        mask += np.triu(np.full((mask_rows, keys), -np.inf, np.float32), 334 - mask_rows)
        mask[0, :, 5:200], mask[1, :, :70], mask[2] = -np.inf, -np.inf, -np.inf
        mask[1, 0, 330] = np.nan if queries == 3 else 0
        weights = np.exp(q.astype(float) @ k.swapaxes(1, 2) / 8**0.5 + mask)
        name = f"y{queries}"
        with np.errstate(invalid="ignore"):
            expected[name] = weights / weights.sum(-1, keepdims=True) @ v
        # To read these would spoil the result.
        v[:, 334:], v[0, 5:192] = np.nan, np.nan
        length = None if is_flexible else keys
        result = p.op(
            "scaled_dot_product_attention",
            Type("fp32", expected[name].shape),
            name,
            query=p.input(f"q{queries}", q),
            key=p.input(f"k{queries}", k, (3, length, 8)),
            value=p.input(f"v{queries}", v, (3, length, 8)),
            attn_mask=p.input(f"m{queries}", mask, (3, mask_rows, length)),
        )
        p.output(result)
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu, "--precision=fast")
    for name, want in expected.items():
        np.testing.assert_allclose(got[name], want, atol=1e-5)


@pytest.mark.parametrize("queries", [1, 4, 5])
def test_repeated_heads_and_flexible_queries(tmp_path, cpu, queries):
    p, expected, keys = Program(), {}, 141
    for group, depth in (3, 64), (7, 20), (12, 8):
        heads = 2 * group
        q = rng.standard_normal((1, heads, queries, depth), np.float32)
        mask = rng.standard_normal((1, heads if group == 12 else 1, queries, keys), np.float32)
        operands = {
            "query": p.input(f"q{group}", q, (1, heads, None, depth)),
            "attn_mask": p.input(f"m{group}", mask, (*mask.shape[:2], None, None)),
        }
        whole = {}
        for name in "key", "value":
            rows = rng.standard_normal((1, 2, 1, keys, depth), np.float32)
            whole[name] = rows.repeat(group, 2).reshape(1, heads, keys, depth)
            given = p.input(f"{name}{group}", rows, (1, 2, 1, None, depth))
            tiled = p.op(
                "tile", Type("fp32", (1, 2, group, None, depth)), x=given, reps=[1, 1, group, 1, 1]
            )
            operands[name] = p.op(
                "reshape",
                Type("fp32", (1, heads, None, depth)),
                x=tiled,
                shape=[1, heads, -1, depth],
            )
        weights = np.exp(q.astype(float) @ whole["key"].swapaxes(2, 3) / depth**0.5 + mask)
        expected[f"y{group}"] = weights / weights.sum(-1, keepdims=True) @ whole["value"]
        result = Type("fp32", (1, heads, None, depth))
        p.output(p.op("scaled_dot_product_attention", result, f"y{group}", **operands))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu)
    for name, want in expected.items():
        np.testing.assert_allclose(got[name], want, atol=1e-5)


@pytest.mark.parametrize("queries", [1, 6])
def test_rows_of_one_element(tmp_path, cpu, queries):
    """Such a row has the stride 0, so all lanes have one address."""
    p = Program()
    q, k, v = (rng.standard_normal((1, 4, rows, 1), np.float32) for rows in (queries, 5, 5))
    weights = np.exp(q @ k.swapaxes(2, 3))
    operands = {"query": p.input("q", q), "key": p.input("k", k), "value": p.input("v", v)}
    p.output(p.op("scaled_dot_product_attention", Type("fp32", q.shape), "y", **operands))
    got = run(p.save(tmp_path / "m.mlmodelc"), p.inputs, cpu)
    np.testing.assert_allclose(got["y"], weights / weights.sum(-1, keepdims=True) @ v, atol=1e-5)


@pytest.mark.parametrize("queries", [1, 20])
def test_an_empty_cache_gives_zeros(tmp_path, queries):
    p = Program()
    q = np.ones((1, 2, queries, 8), np.float32)
    cache = p.input("cache", q[:, :, :0], (1, 2, None, 8))
    p.output(
        p.op("scaled_dot_product_attention", q, "y", query=p.input("q", q), key=cache, value=cache)
    )
    np.testing.assert_array_equal(run(p.save(tmp_path / "m.mlmodelc"), p.inputs)["y"], 0 * q)
