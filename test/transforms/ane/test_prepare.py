"""A decoder layer with grouped heads and rotary positions, against NumPy."""

import numpy as np
import pytest

from support import Program, Type, optimize, relative_error, run
from support.eager import softmax

WIDTH, HEADS, KEY_HEADS, SIZE = 24, 4, 2, 6


class Layer:
    """Builds each op, and computes it in NumPy beside that."""

    def __init__(self, batch, length, flexible):
        self.program = Program()
        self.random = np.random.default_rng(7)
        self.batch, self.length, self.flexible = batch, length, flexible

    def declared(self, array):
        return [None if self.flexible and n == self.length else n for n in array.shape]

    def input(self, name, array):
        return self.program.input(name, np.float32(array), self.declared(array)), array

    def weight(self, *shape):
        array = np.float32(self.random.normal(size=shape) / np.sqrt(shape[-1]))
        return self.program.const(array, blob=True), array

    def op(self, kind, array, **arguments):
        return self.program.op(kind, Type("fp32", self.declared(array)), **arguments), array

    def binary(self, kind, x, y):
        compute = {"add": np.add, "mul": np.multiply}[kind]
        return self.op(kind, compute(x[1], y[1]), x=x[0], y=y[0])

    def linear(self, x, width):
        w = self.weight(width, x[1].shape[-1])
        return self.op("linear", x[1] @ w[1].T, x=x[0], weight=w[0])

    def reshape(self, x, shape):
        return self.op("reshape", x[1].reshape(shape), x=x[0], shape=shape)

    def swap(self, x):
        return self.op("transpose", x[1].swapaxes(1, 2), x=x[0], perm=[0, 2, 1, 3])

    def norm(self, x):
        squares = self.binary("mul", x, x)
        mean = squares[1].mean(-1, keepdims=True)
        mean = self.op("reduce_mean", mean, x=squares[0], axes=[-1], keep_dims=True)
        scale = self.op("rsqrt", (mean[1] + 1e-5) ** -0.5, x=mean[0], epsilon=1e-5)
        return self.binary("mul", self.binary("mul", x, scale), self.weight(x[1].shape[-1]))

    def heads(self, x, count):
        return self.swap(self.reshape(self.linear(x, count * SIZE), [self.batch, -1, count, SIZE]))

    def rotate(self, x, sine):
        halves = np.split(x[1], 2, axis=-1)
        types = [Type("fp32", self.declared(half)) for half in halves]
        low, high = self.program.ops("split", types, x=x[0], axis=-1, num_splits=2)
        turned = self.op("concat", np.concatenate(halves[::-1], -1), values=[high, low], axis=-1)
        return self.binary("add", x, self.binary("mul", turned, sine))

    def repeat(self, x):
        group = HEADS // KEY_HEADS
        x = self.op("expand_dims", x[1][:, :, None], x=x[0], axes=[2])
        x = self.op("tile", x[1].repeat(group, 2), x=x[0], reps=[1, 1, group, 1, 1])
        return self.reshape(x, [self.batch, HEADS, -1, SIZE])

    def build(self):
        x = self.input("x", self.random.normal(size=(self.batch, self.length, WIDTH)))
        sine = self.input("sine", self.random.uniform(-1, 1, (self.length, SIZE)))
        mask = self.input("mask", np.triu(np.full((self.length, self.length), -1e4), 1))
        normed = self.norm(x)
        q = self.rotate(self.norm(self.heads(normed, HEADS)), sine)
        k = self.repeat(self.rotate(self.heads(normed, KEY_HEADS), sine))
        v = self.repeat(self.heads(normed, KEY_HEADS))
        scores = self.op("matmul", q[1] @ k[1].swapaxes(2, 3), x=q[0], y=k[0], transpose_y=True)
        scores = self.binary("add", scores, mask)
        weights = self.op("softmax", softmax(scores[1]), x=scores[0])
        mixed = self.op("matmul", weights[1] @ v[1], x=weights[0], y=v[0])
        joined = self.reshape(self.swap(mixed), [self.batch, -1, HEADS * SIZE])
        y, expected = self.binary("add", x, self.linear(joined, WIDTH))
        self.program.output(y)
        return y.name, expected


@pytest.mark.parametrize(
    ("batch", "length", "flexible"), [(1, 7, False), (2, 7, False), (2, 1, False), (1, 7, True)]
)
@pytest.mark.parametrize(
    ("flag", "precision", "tolerance"),
    [("--mil-channels-first", "fp32", 1e-5), ("--mil-prepare-ane", "fp16", 5e-3)],
)
def test_decoder_layer(tmp_path, batch, length, flexible, flag, precision, tolerance):
    layer = Layer(batch, length, flexible)
    output, expected = layer.build()
    model = optimize(layer.program.save(tmp_path / "in.mlmodelc"), tmp_path / "out.mil", flag)

    text = model.read_text()
    assert " = linear(" not in text
    assert text.count(" = softmax(") == HEADS
    # The three inputs, the keys and the output.
    assert text.count(" = transpose(") <= 5
    outputs = run(model, layer.program.inputs, f"--precision={precision}", engine="reference")
    assert relative_error(outputs[output], expected) < tolerance
