"""rnn, gru and lstm."""

import numpy as np

from support.op_cases import op_test

STEPS, BATCH, INPUTS, SIZE = 4, 2, 5, 19


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def layer(c, gates, suffix=""):
    """The weights of one direction, and the same as arguments."""
    shapes = {"weight_ih": (INPUTS,), "weight_hh": (SIZE,), "bias": ()}
    arrays = [c.floats(gates * SIZE, *shape, low=-0.5, high=0.5) for shape in shapes.values()]
    return *arrays, {name + suffix: c.const(a) for name, a in zip(shapes, arrays, strict=True)}


def unroll(step, xs, state):
    states = []
    for x in xs:
        states.append(state := step(x, state))
    return np.stack(states)


@op_test()
def test_rnn(c):
    x, h = c.floats(STEPS, BATCH, INPUTS), c.floats(BATCH, SIZE)
    w, r, b, weights = layer(c, 1)
    hs = unroll(lambda x, h: np.tanh(x @ w.T + h @ r.T + b), x, h)
    c.add("rnn", (hs[-1:], hs[-1]), x=x, initial_h=h, **weights)
    hs = unroll(lambda x, h: np.maximum(x @ w.T + h @ r.T, 0), x[::-1], h)
    options = {"bias": None, "direction": "reverse", "output_sequence": True, "activation": "relu"}
    c.add("rnn", (hs, hs[-1]), x=x, initial_h=h, **weights | options)


@op_test()
def test_gru(c):
    x, h, input_bias = c.floats(STEPS, BATCH, INPUTS), c.floats(BATCH, SIZE), c.floats(3 * SIZE)
    w, r, b, weights = layer(c, 3)

    def reset_before(x, h):
        reset, _, update = np.split(sigmoid(x @ w.T + h @ r.T + b), 3, 1)
        new = np.split(np.tanh(x @ w.T + (reset * h) @ r.T + b), 3, 1)[1]
        return (1 - update) * new + update * h

    def reset_after(x, h):
        given, kept = np.split(x @ w.T + input_bias, 3, 1), np.split(h @ r.T + b, 3, 1)
        reset, update = sigmoid(given[0] + kept[0]), sigmoid(given[2] + kept[2])
        return (1 - update) * np.tanh(given[1] + reset * kept[1]) + update * h

    hs = unroll(reset_before, x[::-1], h)
    c.add(
        "gru", (hs, hs[-1]), x=x, initial_h=h, direction="reverse", output_sequence=True, **weights
    )
    hs = unroll(reset_after, x, h)
    c.add(
        "gru",
        (hs[-1:], hs[-1]),
        x=x,
        initial_h=h,
        reset_after=True,
        input_bias=c.const(input_bias),
        **weights,
    )


def lstm(xs, state, w, r, b, peephole=(0, 0, 0), clip=np.inf, gate=sigmoid):
    """[Steps, 2, Batch, H], with h and c on the second axis."""

    def step(x, state):
        i, f, o, new = np.split(x @ w.T + state[0] @ r.T + b, 4, 1)
        cell = gate(f + peephole[1] * state[1]) * state[1]
        cell = np.clip(cell + gate(i + peephole[0] * state[1]) * np.tanh(new), -clip, clip)
        return np.stack([gate(o + peephole[2] * cell) * np.tanh(cell), cell])

    return unroll(step, xs, state)


@op_test()
def test_lstm(c):
    x, state, peephole = c.floats(STEPS, BATCH, INPUTS), c.floats(2, BATCH, SIZE), c.floats(3, SIZE)
    *forward, weights = layer(c, 4)
    given = {"x": x, "initial_h": state[0], "initial_c": state[1]}
    s = lstm(x, state, *forward, peephole, clip=0.75)
    c.add(
        "lstm",
        (s[-1:, 0], *s[-1]),
        peephole=c.const(peephole.ravel()),
        clip=0.75,
        **given,
        **weights,
    )
    s = lstm(x[::-1], state, *forward, gate=lambda x: np.clip(0.2 * x + 0.5, 0, 1))
    options = {"direction": "reverse", "recurrent_activation": "hard_sigmoid"}
    c.add("lstm", (s[:, 0], *s[-1]), output_sequence=True, **options, **given, **weights)

    *backward, back_weights = layer(c, 4, "_back")
    other = c.floats(2, BATCH, SIZE)
    ahead, back = lstm(x, state, *forward), lstm(x[::-1], other, *backward)
    first, last = np.concatenate([state, other], -1), np.concatenate([ahead[-1], back[-1]], -1)
    given = {"x": x, "initial_h": first[0], "initial_c": first[1], "direction": "bidirectional"}
    every = np.concatenate([ahead[:, 0], back[::-1, 0]], -1)
    c.add("lstm", (every, *last), output_sequence=True, **given, **weights, **back_weights)
    c.add("lstm", (last[:1], *last), **given, **weights, **back_weights)

    # Rows past the batch, which a packed sequence's initial states have, are not read.
    spare = np.concatenate([first, c.floats(2, 3, 2 * SIZE)], 1)
    given |= {"initial_h": spare[0], "initial_c": spare[1]}
    c.add("lstm", (last[:1], *last), **given, **weights, **back_weights)
    given = {"x": x, "initial_h": spare[0, :, :SIZE], "initial_c": state[1]}
    c.add("lstm", (ahead[-1:, 0], *ahead[-1]), **given, **weights)
