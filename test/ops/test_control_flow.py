"""Branches, loops, lists, state and classify."""

import numpy as np

from support import Type, Value
from support.op_cases import DYNAMIC, FP16, FP32, op_test

INT, BOOL = Type("int32"), Type("bool")


def loop(p, trips, variables, body):
    """The variables after `body(i, *variables)` has run `trips` times."""
    types = [INT, *(v.type for v in variables)]
    blocks = [
        p.block(types, lambda i, *_: [p.op("less", BOOL, x=i, y=trips)]),
        p.block(types, lambda i, *rest: [p.op("add", INT, x=i, y=1), *body(i, *rest)]),
    ]
    return p.ops("while_loop", types, loop_vars=[p.const(0), *variables], blocks=blocks)[1:]


def branch(p, pred, like, first, second):
    return p.ops("cond", like, pred=pred, blocks=[p.block([], first), p.block([], second)])


@op_test()
def test_cond(c):
    p, x = c.program, c.floats(3, 19)
    given, like = c.input(x), c.type(x)
    for pred in (True, False):
        results = branch(
            p, c.input(pred), [like, INT],
            lambda: [p.op("relu", like, x=given), p.const(1)],
            lambda: [given, p.const(2)],
        )  # fmt: skip
        c.expect(results[0], np.maximum(x, 0) if pred else x)
        c.expect(results[1], 1 if pred else 2)


@op_test(variants=[FP32])
def test_a_branch_overwrites_only_what_nothing_needs(c):
    p, x = c.program, c.floats(3, 19)
    like, zeros = c.type(x), c.const(np.zeros((1, 19)))

    def cleared(a, row):
        return p.op("slice_update", like, x=a, update=zeros, begin=[row, 0], end=[row + 1, 19])

    def choose(pred, a):
        return branch(p, pred, [like], lambda: [cleared(a, 0)], lambda: [cleared(a, 1)])[0]

    for pred in (True, False):
        expected = np.tanh(x)
        expected[0 if pred else 1] = 0
        dead, live, looped = (p.op("tanh", like, x=c.input(x)) for _ in range(3))
        c.expect(choose(c.input(pred), dead), expected)
        c.expect(p.op("add", like, x=choose(c.input(pred), live), y=live), expected + np.tanh(x))

    def add_choice(i, total):
        return [p.op("add", like, x=total, y=choose(p.op("equal", BOOL, x=i, y=0), looped))]

    c.expect(loop(p, 2, [c.input(x)], add_choice)[0], x + np.tanh(x) * [[1], [1], [2]])


@op_test()
def test_while_loop(c):
    p, x, y = c.program, c.ints(3, 19) / 4, c.ints(3, 19) / 4
    first, second, like = c.input(x), c.input(y), c.type(x)
    # Variables that trade places, and a value from outside the loop.
    for trips, expected in ((0, (x, y)), (3, (x + y, 3 * x))):
        results = loop(
            p, c.input(trips), [first, second], lambda _, a, b: [b, p.op("add", like, x=a, y=first)]
        )
        for result, values in zip(results, expected, strict=True):
            c.expect(result, values)

    def double_twice_in_early_trips(i, a):
        def twice():
            return loop(p, 2, [a], lambda _, b: [p.op("add", like, x=b, y=b)])

        return branch(p, p.op("less", BOOL, x=i, y=2), [like], twice, lambda: [a])

    c.expect(loop(p, 5, [first], double_twice_in_early_trips)[0], 16 * x)


@op_test(variants=[DYNAMIC])
def test_loop_variables_may_grow(c):
    p, x = c.program, c.floats(2, 19)
    given = c.input(x)
    (grown,) = loop(p, 3, [given], lambda _, a: [p.op("concat", a, values=[a, given], axis=0)])
    c.expect(grown, np.tile(x, (4, 1)))


@op_test(variants=[FP32, FP16])
def test_lists(c):
    p, rows = c.program, c.floats(5, 19)
    row = c.type(rows[0])
    kind = f"list<{row}, ?>"
    empty = p.op("make_list", kind, init_length=2, elem_shape=[p.const(19)], dtype=row.dtype)
    given = c.input(rows)

    def append(i, ls):
        return [
            p.op("list_write", kind, ls=ls, index=i, value=p.op("gather", row, x=given, indices=i))
        ]

    (full,) = loop(p, 5, [empty], append)
    changed = p.op("list_scatter", kind, ls=full, indices=c.input([6, 1]), value=c.input(-rows[:2]))
    c.add("list_length", 2, ls=empty)
    c.add("list_length", 5, ls=full)
    c.add("list_length", 7, ls=changed)
    # A write leaves the list that it was given as it was.
    c.add("list_read", rows[1], ls=full, index=np.array(1))
    c.add("list_read", np.zeros(19), ls=changed, index=5)
    c.add(
        "list_gather",
        np.stack([-rows[1], rows[4], -rows[0]]),
        ls=changed,
        indices=np.array([1, 4, 6]),
    )


@op_test(variants=[FP32])
def test_a_list_hides_its_room_to_grow(c):
    """Of 60,000 trips, every other one appends. A copy each time would move 115 GB."""
    p, x = c.program, c.floats(64)
    row, given = c.type(x), c.input(x)
    kind = f"list<{row}, ?>"
    empty = p.op("make_list", kind, init_length=0, elem_shape=[p.const(64)], dtype=row.dtype)

    def step(i, ls):
        def append():
            end = p.op("list_length", "int32", ls=ls)
            return [p.op("list_write", kind, ls=ls, index=end, value=given)]

        odd = p.op("equal", "bool", x=p.op("mod", "int32", x=i, y=2), y=1)
        return branch(p, odd, [kind], append, lambda: [ls])

    (full,) = loop(p, 60_000, [empty], step)
    c.add("list_length", 30_000, ls=full)
    c.add("list_read", x, ls=full, index=29_999)


@op_test(variants=[FP16])
def test_state(c):
    p, old, other, x = c.program, c.floats(3, 19), c.floats(3, 19), c.floats(3, 19)
    like = c.type(old)
    first, second = p.state("first", c.typed(old)), p.state("second", c.typed(other))
    p.state("untouched", c.typed(x))
    before = p.op("read_state", like, input=first)
    total = p.op("add", like, x=p.op("read_state", like, input=second), y=c.input(x))
    p.ops("write_state", [], input=first, data=total)
    p.ops("write_state", [], input=second, data=before)
    c.expect(before, old, exact=True)
    c.expect(p.op("read_state", like, input=first), other + x, exact=True)
    for name, expected in (("first", other + x), ("second", old), ("untouched", x)):
        c.expect_named(name, expected, exact=True)


@op_test(variants=[DYNAMIC])
def test_write_state_rounds(c):
    p, like = c.program, Type("fp16", [1])
    state = p.state("state", np.float16([2048]))
    total = p.op("add", like, x=p.op("read_state", like, input=state), y=np.float16(1))
    p.ops("write_state", [], input=state, data=total)
    c.expect(p.op("sub", like, x=p.op("read_state", like, input=state), y=np.float16(2048)), [0.0])


@op_test(variants=[FP32])
def test_classify(c):
    p, probabilities = c.program, np.array([[0.125, 0.5, 0.375]])
    classes = Value('list<string, 3>(["cat", "dog", "fox"])', "list<string, 3>")
    label, scores = p.ops(
        "classify",
        ["string", "dict<string, fp64>"],
        probabilities=c.input(probabilities),
        classes=classes,
    )
    c.expect(label, "dog")
    c.expect(scores, probabilities[0], exact=True)
