"""A small language model with its cache as state, spelled as coremltools exports one."""

from dataclasses import dataclass

import numpy as np

from .eager import softmax
from .program import Array, Program, Type, Value

HEADS, DEPTH, VOCABULARY, CAPACITY = 2, 8, 50, 32
WIDTH = HEADS * DEPTH
SCALAR = Type("int32")


def half(*shape: int | None) -> Type:
    return Type("fp16", shape)


@dataclass
class Decoder:
    """`attention` is matmul, fused or unmasked, and `positions` is range or slice."""

    attention: str = "matmul"
    positions: str = "range"
    capacity: int = CAPACITY
    layers: int = 2

    def __post_init__(self) -> None:
        self.cache = half(self.layers, 1, HEADS, self.capacity, DEPTH)
        rng = np.random.default_rng(0)
        self.embedding, self.places, self.head = (
            rng.normal(size=(rows, WIDTH)).astype(np.float16)
            for rows in (VOCABULARY, self.capacity, VOCABULARY)
        )
        self.weights = (rng.normal(size=(self.layers, 3, WIDTH, WIDTH)) / 4).astype(np.float16)

    def logits(self, ids: list[int]) -> Array:
        """What NumPy gives for the whole text at once, with no cache."""
        count = len(ids)
        x = self.embedding[ids].astype(np.float32) + self.places[:count]
        mask = np.triu(np.full((count, count), -np.inf), 1)
        for weights in self.weights:
            q, k, v = ((x @ w.T).reshape(count, HEADS, DEPTH).swapaxes(0, 1) for w in weights)
            mixed = softmax(q @ k.swapaxes(1, 2) / np.sqrt(DEPTH) + mask) @ v
            x = x + mixed.swapaxes(0, 1).reshape(count, WIDTH)
        return np.asarray(x @ self.head.T)

    def program(self) -> Program:
        p = self.p = Program()
        one, some = (1, 1), (1, self.capacity)
        p.set_ranges(input_ids=[one, some], mask=[one, one, some, some])
        ids = p.input("input_ids", Type("int32", (1, None)))
        self.mask = p.input("mask", half(1, 1, None, None))
        self.states = [p.state(name, self.cache) for name in ("keys", "values")]
        self.past = p.op("sub", SCALAR, x=self.extent(self.mask, 3), y=self.extent(ids, 1))
        self.end = p.op("add", SCALAR, x=self.past, y=self.extent(ids, 1))
        x = p.op("gather", half(1, None, WIDTH), x=p.const(self.embedding, blob=True), indices=ids)
        x = p.op("add", x, x=x, y=self.place())
        for layer in range(self.layers):
            x = p.op("add", x, x=x, y=self.attend(x, layer))
        head = p.const(self.head, blob=True)
        p.output(p.op("linear", half(1, None, VOCABULARY), name="logits", x=x, weight=head))
        return p

    def extent(self, value: Value, axis: int) -> Value:
        assert isinstance(value.type, Type)
        rank = [len(value.type.shape)]
        shape = self.p.op("shape", Type("int32", rank), x=value)
        narrow = self.p.op("cast", Type("int16", rank), x=shape, dtype="int16")
        picked = self.p.op("gather", Type("int16"), x=narrow, indices=axis)
        return self.p.op("cast", SCALAR, x=picked, dtype="int32")

    def vector(self, *items: int | Value) -> Value:
        values = [item if isinstance(item, Value) else self.p.const(item) for item in items]
        return self.p.op("concat", Type("int32", [len(items)]), values=values, axis=0)

    def place(self) -> Value:
        p, table, rows = self.p, self.p.const(self.places, blob=True), half(None, WIDTH)
        if self.positions == "slice":
            begin, end = self.vector(self.past, 0), self.vector(self.end, WIDTH)
            return p.op("slice_by_index", rows, x=table, begin=begin, end=end)
        steps = p.op("range_1d", Type("int32", [None]), start=self.past, end=self.end, step=1)
        return p.op("gather", rows, x=table, indices=steps)

    def remember(self, state: Value, new: Value, layer: int) -> Value:
        p, one_layer = self.p, [True, False, False, False, False]
        end = self.vector(0, 1, HEADS, self.end, DEPTH)
        updated = p.op(
            "slice_update",
            self.cache,
            x=p.op("read_state", self.cache, input=state),
            update=new,
            begin=self.vector(layer, 0, 0, self.past, 0),
            end=end,
            squeeze_mask=one_layer,
        )
        p.ops("write_state", [], input=state, data=updated)
        whole, begin = p.op("read_state", self.cache, input=state), [layer, 0, 0, 0, 0]
        return p.op("slice_by_index", new, x=whole, begin=begin, end=end, squeeze_mask=one_layer)

    def attend(self, x: Value, layer: int) -> Value:
        p, split, heads = self.p, half(1, None, HEADS, DEPTH), half(1, HEADS, None, DEPTH)

        def project(weight: Array) -> Value:
            y = p.op("linear", x, x=x, weight=p.const(weight, blob=True))
            y = p.op("reshape", split, x=y, shape=[1, -1, HEADS, DEPTH])
            return p.op("transpose", heads, x=y, perm=[0, 2, 1, 3])

        q, k, v = map(project, self.weights[layer])
        k, v = self.remember(self.states[0], k, layer), self.remember(self.states[1], v, layer)
        mask = p.op(
            "slice_by_index",
            self.mask,
            x=self.mask,
            begin=[0, 0, 0, 0],
            end=self.vector(1, 1, 0, self.extent(k, 2)),
            end_mask=[True, True, True, False],
        )
        if self.attention == "fused":
            y = p.op("scaled_dot_product_attention", q, query=q, key=k, value=v, attn_mask=mask)
        else:
            q = p.op("mul", q, x=q, y=np.float16(DEPTH**-0.5))
            scores = p.op("matmul", half(1, HEADS, None, None), x=q, y=k, transpose_y=True)
            if self.attention != "unmasked":
                scores = p.op("add", scores, x=scores, y=mask)
            y = p.op("matmul", q, x=p.op("softmax", scores, x=scores), y=v)
        y = p.op("transpose", split, x=y, perm=[0, 2, 1, 3])
        return p.op("reshape", x, x=y, shape=self.vector(1, self.extent(x, 1), WIDTH))
