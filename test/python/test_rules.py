"""mil_mlir.Rule and Model.rewrite."""

import re

import numpy as np
import pytest

from support import SHARED
from support.graphs import kinds, model_of, noise

mil_mlir = pytest.importorskip("mil_mlir")
Rule = mil_mlir.Rule

SILU = Rule(lambda b, x: b.mul(x=x, y=b.sigmoid(x=x)), lambda b, x: b.silu(x=x))


def fired(body, pattern, **shapes):
    """How many ops the pattern matches."""
    matches = []
    rule = Rule(pattern, lambda b, *values: matches.append(values))
    model_of(body, **shapes or {"x": (3, 3)}).rewrite([rule])
    return bool(matches)


def test_operands_commute_and_a_shared_value_survives():
    def body(b, x):
        gate = b.sigmoid(x=x)
        return b.sub(x=b.mul(x=gate, y=x), y=gate)

    result, x = model_of(body, x=(5,)).rewrite([SILU], verify=True), noise(5)
    assert result.fired == {SILU: 1} and kinds(result) == {"sigmoid": 1, "silu": 1, "sub": 1}
    np.testing.assert_allclose(result.predict({"x": x})["y"], (x - 1) / (1 + np.exp(-x)), atol=1e-6)


@pytest.mark.parametrize(
    ("body", "pattern", "matches"),
    [
        (lambda b, x: b.sub(x=b.exp(x=x), y=x), lambda b, x: b.sub(x=x, y=b.exp(x=x)), False),
        (
            lambda b, x: b.add(x=b.exp(x=x), y=b.sin(x=x)),
            lambda b, x: b.add(x=x, y=b.exp(x=x)),
            False,
        ),
        (lambda b, x: b.mul(x=0.1, y=x), lambda b, x: b.mul(x=x, y=0.1), True),
        (lambda b, x: b.mul(x=x, y=0.1001), lambda b, x: b.mul(x=x, y=0.1), False),
        (lambda b, x: b.softmax(x=x, axis=1), lambda b, x: b.softmax(x=x), True),
        (lambda b, x: b.softmax(x=x, axis=0), lambda b, x: b.softmax(x=x), False),
        (lambda b, x: b.softmax(x=x, axis=0), lambda b, x: b.softmax(x=x, axis=...), True),
        (lambda b, x: b.matmul(x=x, y=x, transpose_y=True), lambda b, x: b.matmul(x=x, y=x), False),
        (
            lambda b, x: b.linear(x=x, weight=noise(2, 3)),
            lambda b, x: b.linear(x=x, weight=...),
            True,
        ),
        (
            lambda b, x: b.linear(x=x, weight=noise(2, 3), bias=[0, 1]),
            lambda b, x: b.linear(x=x, weight=...),
            False,
        ),
        (lambda b, x: b.topk(x=x, k=2)[1], lambda b, x: b.topk(x=x, k=2)[1], True),
        (lambda b, x: b.topk(x=x, k=2)[1], lambda b, x: b.topk(x=x, k=2), False),
        (
            lambda b, x: b.stack(values=[x] * 3, axis=0),
            lambda b, x: b.stack(values=[x, x], axis=0),
            False,
        ),
        (
            lambda b, x: b.add(x=b.mul(x=x, y=2), y=2),
            lambda b, x, c: b.add(x=b.mul(x=x, y=c), y=c),
            True,
        ),
        # The order of the sum is known only from the second factor.
        (
            lambda b, x: b.sub(x=b.add(x=b.exp(x=x), y=x), y=x),
            lambda b, u, v: b.sub(x=b.add(x=u, y=v), y=u),
            True,
        ),
    ],
)
def test_what_matches(body, pattern, matches):
    assert fired(body, pattern) == matches


def test_a_condition_sees_each_order():
    model = model_of(lambda b, x: b.mul(x=b.mul(x=4, y=x), y=b.exp(x=x)), x=(3,))
    rule = Rule(
        lambda b, x, c: b.mul(x=x, y=c),
        lambda b, x, c: b.real_div(x=x, y=1 / c.data),
        lambda x, c: c.is_constant,
    )
    assert kinds(model.rewrite([rule], verify=True)) == {"real_div": 1, "exp": 1, "mul": 1}


def test_rules_enable_each_other_and_always_end():
    model = model_of(lambda b, x: b.silu(x=b.silu(x=x)), x=(3,))
    expand = Rule(lambda b, x: b.silu(x=x), lambda b, x: b.mul(x=x, y=b.sigmoid(x=x)))
    grow = Rule(lambda b, x: b.silu(x=x), lambda b, x: b.identity(x=b.silu(x=x)))
    result = model.rewrite([expand, SILU, grow], verify=True)
    assert list(result.fired.values()) == [2, 2, 2] and kinds(result) == {"silu": 2, "identity": 2}


def test_rules_match_in_blocks():
    def body(b, x):
        def swish():
            return b.mul(x=x, y=b.sigmoid(x=x))

        return b.cond(pred=b.greater(x=b.reduce_sum(x=x), y=0), _true_fn=swish, _false_fn=swish)

    assert model_of(body, x=(3,)).rewrite([SILU], verify=True).fired[SILU] == 2


def test_a_rule_says_how_far_it_got():
    model = model_of(lambda b, x, z: b.mul(x=x, y=b.sigmoid(x=z, name="s")), x=(3,), z=(3,))
    absent = Rule(lambda b, x: b.exp(x=x), lambda b, x: x)
    declines = Rule(lambda b, x: b.sigmoid(x=x), lambda b, x: x, lambda x: False, name="never")
    assert model.rewrite([SILU, absent, declines]).log.splitlines() == [
        "sigmoid_mul: never fired; matched 2 of 2 ops, and stopped at sigmoid 's': "
        "x is the input 'z'; expected the input 'x'",
        "exp: never fired; found no exp to start from",
        "never: never fired; matched 1 of 1 ops, and stopped at sigmoid 's': "
        "the pattern matches, but the rule declines it",
    ]


def test_verify_finds_a_wrong_rule_and_takes_samples():
    model = model_of(lambda b, x: b.exp(x=b.abs(x=x, name="a")), x=(8,))
    rule = Rule(lambda b, x: b.abs(x=x), lambda b, x: b.relu(x=x))
    with pytest.raises(mil_mlir.Error, match=r"(?s)the rewrite changes .* differs is 'a'"):
        model.rewrite([rule], verify=True)
    assert model.rewrite([rule], verify=True, samples={"x": np.arange(8)}).fired[rule] == 1


@pytest.mark.parametrize(
    ("replacement", "error", "message"),
    [
        (
            lambda b, x: b.reduce_sum(x=x),
            mil_mlir.Error,
            "exp 'y': its replacement is fp32; expected",
        ),
        (lambda b, x: b.softmax(x=x, axis=4), mil_mlir.Error, "softmax: axis 4"),
        (lambda b, x: x.users[0].output, mil_mlir.Error, "does not exist where"),
        (lambda b, x: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_bad_replacement_raises(replacement, error, message):
    model = model_of(lambda b, x: b.exp(x=x), x=(3,))
    with pytest.raises(error, match=message):
        model.rewrite([Rule(lambda b, x: b.exp(x=x), replacement)])
    assert kinds(model) == {"exp": 1}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (lambda b, x: b.exp(y=x), "no parameter 'y'"),
        (lambda b, x: b.add(x=x), "y is missing"),
        (lambda b, x: x, "returns no op"),
        (lambda b, x, z: b.exp(x=x), "does not depend on 'z'"),
    ],
)
def test_a_bad_pattern_raises(pattern, message):
    with pytest.raises((mil_mlir.Error, TypeError, ValueError), match=message):
        Rule(pattern, lambda b, x: x)


def test_a_value_that_outlives_its_match_raises():
    kept = []
    rule = Rule(lambda b, x: b.exp(x=x), lambda b, x: kept.append(x))
    model_of(lambda b, x: b.exp(x=x), x=(3,)).rewrite([rule])
    with pytest.raises(mil_mlir.Error, match="only while"):
        _ = kept[0].shape


@pytest.mark.shared
def test_each_op_of_a_large_model_is_offered_once():
    path = SHARED / "models" / "hybrid-llm.mil"
    calls = []
    rule = Rule(lambda b, x, y: b.mul(x=x, y=y), lambda b, x, y: calls.append(1) or b.mul(x=y, y=x))
    result = mil_mlir.load(path).rewrite([rule])
    assert result.fired[rule] == len(calls) == len(re.findall(r"= mul\(", path.read_text()))
