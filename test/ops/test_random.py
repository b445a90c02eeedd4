"""The random ops, against SplitMix64 in NumPy."""

import numpy as np

from support import Program, run
from support.op_cases import op_test


def split_mix(state, count):
    bits = np.uint64(state) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def draws(seed, *shape):
    bits = split_mix(split_mix(0, seed + 1)[-1], np.prod(shape))
    return (bits >> np.uint64(40)).reshape(shape) / 2**24


@op_test()
def test_seeded(c):
    c.add("random_uniform", 3 * draws(1, 3, 37) - 1, shape=[3, 37], low=-1.0, high=2.0, seed=1)
    c.add("random_bernoulli", 1.0 * (draws(2, 67) < 0.25), shape=c.fixed([67]), prob=0.25, seed=2)
    u = draws(3, 67, 2)
    normal = np.sqrt(-2 * np.log(1 - u[:, 0])) * np.cos(2 * np.pi * u[:, 1])
    c.add("random_normal", 1 + 0.5 * normal, shape=[67], mean=1.0, stddev=0.5, seed=3)
    x = c.floats(3, 5, low=0)
    for mode, weights in (("logits", np.exp(x)), ("probs", x)):
        bounds = weights.cumsum(1) / weights.sum(1, keepdims=True)
        expected = np.array(list(map(np.searchsorted, bounds, draws(4, 3, 19))), float)
        c.add("random_categorical", expected, x=x, mode=mode, size=19, seed=4)


def test_unseeded_ops_are_independent_and_have_their_distributions(tmp_path, engine):
    p, like = Program(), np.zeros(20000, np.float32)
    for name, kind in (("a", "uniform"), ("b", "uniform"), ("n", "normal"), ("coin", "bernoulli")):
        p.output(p.op(f"random_{kind}", like, name=name, shape=[len(like)]))
    outputs = run(p.save(tmp_path / "m.mlmodelc"), {}, engine=engine)
    values = np.array([outputs[name] for name in ("a", "b", "n", "coin")])
    np.testing.assert_allclose(values.mean(1), [0.5, 0.5, 0, 0.5], atol=0.03)
    np.testing.assert_allclose(values.var(1), [1 / 12, 1 / 12, 1, 0.25], rtol=0.05)
    np.testing.assert_allclose(np.corrcoef(values), np.eye(4), atol=0.03)
