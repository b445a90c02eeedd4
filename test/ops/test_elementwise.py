"""Unary and binary ops, activations, cast and select."""

import math

import numpy as np

from support.op_cases import DYNAMIC, FP16, FP32, op_test

erf = np.vectorize(math.erf)
INT_MIN, INT_MAX = -(2**31), 2**31 - 1


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@op_test()
def test_unary(c):
    x, unit, positive = c.floats(3, 37), c.floats(67, low=-0.9, high=0.9), c.floats(67, low=0.1)
    for kind in "abs ceil cos cosh exp exp2 floor sign sin sinh square tanh".split():  # noqa: SIM905
        c.add(kind, getattr(np, kind)(x), x=x)
    for kind in ("acos", "asin", "atan", "atanh"):
        c.add(kind, getattr(np, f"arc{kind[1:]}")(unit), x=unit)
    c.add("tan", np.tan(unit), x=unit)
    c.add("erf", erf(x), x=x)
    c.add("sqrt", np.sqrt(positive), x=positive)
    c.add("round", np.round(np.arange(-9, 10) / 2), x=np.arange(-9, 10) / 2)
    c.add("clip", np.clip(x, -0.5, 1.25), x=x, alpha=-0.5, beta=1.25)
    c.add("threshold", np.maximum(x, 0.25), x=x, alpha=0.25)
    c.add("inverse", 1 / (positive + 0.5), x=positive, epsilon=0.5)
    c.add("log", np.log(positive + 0.5), x=positive, epsilon=0.5)
    c.add("rsqrt", (positive + 0.5) ** -0.5, x=positive, epsilon=0.5)


@op_test(variants=[FP32, FP16])
def test_default_epsilons_take_the_type_of_x(c):
    x = np.array([0.0, 0.25, 4.0])
    c.add("inverse", 1 / (x + c.rounded(1e-4)), x=x)
    c.add("log", np.log(x[1:]), x=x[1:])
    c.add("rsqrt", (x + c.rounded(1e-12)) ** -0.5, x=x)


@op_test()
def test_activations(c):
    x = c.floats(2, 3, 5, 19, low=-8, high=8)
    leaky = np.where(x < 0, 0.25 * x, x)
    c.add("relu", np.maximum(x, 0), x=x)
    c.add("relu6", np.clip(x, 0, 6), x=x)
    c.add("sigmoid", sigmoid(x), x=x)
    c.add("silu", x * sigmoid(x), x=x)
    c.add("softplus", np.logaddexp(x, 0), x=x)
    c.add("softsign", x / (1 + abs(x)), x=x)
    c.add("elu", np.where(x < 0, 0.5 * np.expm1(x), x), x=x, alpha=0.5)
    c.add("leaky_relu", leaky, x=x, alpha=0.25)
    c.add("clamped_relu", np.minimum(leaky, 3), x=x, alpha=0.25, beta=3.0)
    c.add("linear_activation", 1.5 * x - 2, x=x, alpha=1.5, beta=-2.0)
    c.add("scaled_tanh", 1.5 * np.tanh(0.5 * x), x=x, alpha=1.5, beta=0.5)
    c.add("sigmoid_hard", np.clip(0.25 * x + 0.5, 0, 1), x=x, alpha=0.25, beta=0.5)
    c.add("thresholded_relu", np.where(x < 1, 0, x), x=x, alpha=1.0)
    c.add("gelu", x * (1 + erf(x / math.sqrt(2))) / 2, x=x)
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    c.add("gelu", x * (1 + np.tanh(inner)) / 2, x=x, mode="TANH_APPROXIMATION")
    c.add("gelu", x * sigmoid(1.702 * x), x=x, mode="SIGMOID_APPROXIMATION")

    alpha, beta = c.floats(3), c.floats(3)
    a, b = alpha[:, None, None], beta[:, None, None]
    c.add("prelu", np.where(x < 0, a * x, x), x=x, alpha=c.const(alpha))
    expected = a * np.logaddexp(b * x, 0)
    c.add("softplus_parametric", expected, x=x, alpha=c.const(alpha), beta=c.const(beta))
    for axis in (None, 0, 1, -2):
        total = np.exp(x).sum(-1 if axis is None else axis, keepdims=True)
        c.add("softmax", np.exp(x) / total, x=x, axis=axis)


@op_test(variants=[FP32, FP16])
def test_extreme_values(c):
    x = np.array([-np.inf, -60000, -200, -20, 0, 20, 200, 60000, np.inf, np.nan])
    c.add("exp", np.exp(x), x=x)
    c.add("tanh", np.tanh(x), x=x)
    c.add("erf", erf(x), x=x)
    c.add("sigmoid", sigmoid(x), x=x)
    c.add("softplus", np.logaddexp(x, 0), x=x)
    c.add("sqrt", np.sqrt(x), x=x)
    c.add("log", np.log(x[x != 0]), x=x[x != 0])
    c.add("relu", np.maximum(x, 0), x=x)
    c.add("sign", np.sign(x), x=x)
    c.add("maximum", np.maximum(x, x[::-1]), x=x, y=x[::-1])
    c.add("minimum", np.minimum(x, x[::-1]), x=x, y=x[::-1])
    c.add("not_equal", ~np.equal(x, x), x=x, y=x)
    finite = x[1:-2]
    c.add("silu", finite * sigmoid(finite), x=finite)
    for mode in ("EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"):
        c.add("gelu", np.maximum(finite, 0), x=finite, mode=mode)
    scores = np.array([[1000.0, 1000, -np.inf], [-np.inf] * 3])
    c.add("softmax", np.array([[0.5, 0.5, 0], [np.nan] * 3]), x=scores)
    bases, powers = np.array([-2.0, -2, -2, 0, 0, 3]), np.array([3, 2, 0.5, 0, 2, -1])
    c.add("pow", bases**powers, x=bases, y=powers)


ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor_div": np.floor_divide,
    "mod": np.fmod,
}
COMPARISONS = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")


@op_test()
def test_binary(c):
    x, y = (
        c.ints(2, 1, 37, low=-20, high=20) / 4,
        c.ints(3, 1, low=1) * np.array([[1], [-1], [1]]) / 4,
    )
    for kind, function in ARITHMETIC.items():
        c.add(kind, function(x, y), x=x, y=y)
    for kind in COMPARISONS:
        c.add(kind, getattr(np, kind)(x, y), x=x, y=y)
    c.add("real_div", x / y, x=x, y=y)
    c.add("pow", (abs(x) + 1) ** y, x=abs(x) + 1, y=y)
    c.add("pow", x**2, x=x, y=2.0)
    c.add("sub", 1.5 - x, x=1.5, y=x)
    c.add("mul", 3.0, x=np.array(1.5), y=np.array(2.0))
    c.add("add", np.zeros((0, 3)), x=np.zeros((0, 3)), y=np.zeros(3))

    cond = c.bools(3, 37)
    c.add("select", np.where(cond, x, y), cond=cond, a=x, b=y)
    c.add("select", np.where(cond, -np.inf, x), cond=cond, a=-math.inf, b=x)


@op_test(variants=[DYNAMIC])
def test_open_extents_broadcast_when_they_turn_out_one(c):
    x, y = c.floats(1, 19), c.floats(3, 1)
    c.add("add", x + y, x=c.input(x, [None, None]), y=c.input(y, [None, None]))
    c.add("mul", x * y * np.ones((3, 19)), x=c.input(x, [None, 19]), y=c.fixed(y + 0 * x))


@op_test(variants=[FP32])
def test_integers_and_bools(c):
    x = np.int32([7, -7, 7, -7, 0, 5, INT_MAX, INT_MIN, INT_MIN, 2**24 + 1] * 2)
    y = np.int32([2, 2, -2, -2, 3, 0, INT_MAX, -1, 1, 2**24] * 2)
    for kind, function in ARITHMETIC.items():
        c.add(kind, function(x, y), x=x, y=y)
    for kind in COMPARISONS:
        c.add(kind, getattr(np, kind)(x, y), x=x, y=y)
    c.add("real_div", np.int32([3, -3, -3, 3, 0, 0, 1, INT_MIN, INT_MIN, 1] * 2), x=x, y=y)
    bases, powers = np.int32([2, -3, 0, 7, 3, 2, 1, -1]), np.int32([10, 3, 0, 11, 21, -1, -5, -3])
    c.add("pow", np.append(bases[:5] ** powers[:5], [0, 1, -1]), x=bases, y=powers)
    for kind in ("abs", "sign", "square"):
        c.add(kind, getattr(np, kind)(x), x=x)
    c.add("threshold", np.maximum(x, 3), x=x, alpha=3)
    c.add("exp2", np.append(0, 2 ** np.arange(20)), x=np.arange(-1, 20))

    p, q = c.bools(3, 37), c.bools(37)
    for kind in ("logical_and", "logical_or", "logical_xor"):
        c.add(kind, getattr(np, kind)(p, q), x=p, y=q)
    c.add("logical_not", ~p, x=p)
    c.add("select", np.where(q[:20], x, y), cond=q[:20], a=x, b=y)
    c.add("select", np.where(q, p, ~p), cond=q, a=p, b=~p)


@op_test(variants=[FP32])
def test_cast(c):
    x = np.float32([0, -0.5, 1.9, -1.9, 2049, 2051, 300, -300, 65519, 65520, 1e-8, 3e9, -3e9])
    x = np.append(x, np.float32([np.inf, -np.inf, np.nan]))
    wide = np.int32([0, 1, -1, 127, 128, 256, -129, 2049, 40000, 70000, INT_MIN, INT_MAX])
    for name in ("int8", "uint8", "int16", "uint16", "int32"):
        limits = np.iinfo(name)
        clipped = np.clip(np.nan_to_num(x.astype(float)), limits.min, limits.max)
        c.add("cast", clipped.astype(name), x=x, dtype=name)
        narrow = wide.astype(name)
        c.add("cast", narrow, x=wide, dtype=name)
        c.add("cast", narrow.astype(np.float16), exact=True, x=narrow, dtype="fp16")
        c.add("cast", narrow.astype(np.int32), x=narrow, dtype="int32")
    half = x.astype(np.float16)
    c.add("cast", half, exact=True, x=x, dtype="fp16")
    c.add("cast", half.astype(np.float32), exact=True, x=half, dtype="fp32")
    c.add("cast", x != 0, x=x, dtype="bool")
    c.add("cast", wide != 0, x=wide, dtype="bool")
    c.add("cast", (wide != 0).astype(np.float16), x=wide != 0, dtype="fp16")
    c.add("cast", (wide != 0).astype(np.int32), x=wide != 0, dtype="int32")


@op_test(variants=[FP16, DYNAMIC])
def test_precision_decides_whether_results_are_rounded(c):
    rounds = c.variant.precision == "fp16"
    p, x = c.program, np.array([300.0, 2.0**-14, 1.0])
    like, given = c.type(x), c.input(x)

    square = p.op("square", like, x=given)
    c.expect(p.op("sqrt", like, x=square), np.array([np.inf, 0, 1]) if rounds else x, exact=True)
    bumped = p.op("add", like, x=given, y=np.float16(4096))
    expected = np.array([300.0, 0, 0 if rounds else 1])
    c.expect(p.op("sub", like, x=bumped, y=np.float16(4096)), expected, exact=True)
    # A cast rounds in either precision.
    narrowed = p.op("cast", like, x=c.input(np.float32([1e5, 2049, 1])), dtype="fp16")
    halved = p.op("sub", like, x=narrowed, y=np.float16(2048))
    c.expect(halved, np.array([np.inf, 0, -2047]), exact=True)


@op_test()
def test_a_threshold_takes_the_type_of_its_operand(c):
    x, n = c.floats(19), c.ints(19)
    c.add("threshold", np.maximum(x, 1), x=x, alpha=1)
    c.add("threshold", np.maximum(n, -2), x=n, alpha=-2.5)
