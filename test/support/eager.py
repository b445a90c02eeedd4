"""Builds a MIL program while NumPy computes each of its values, which gives the result types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .program import Array, Program, Type, Value

_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "real_div": np.divide,
    "maximum": np.maximum, "pow": np.power,
}  # fmt: skip
_REDUCTIONS: dict[str, Any] = {"reduce_sum": np.sum, "reduce_max": np.max, "reduce_mean": np.mean}


def softmax(x: Array, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


@dataclass(frozen=True)
class Traced(Value):
    """A value of the program, with what NumPy makes of it."""

    array: Array
    graph: Graph

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def op(self, kind: str, result: object, **arguments: Any) -> Traced:
        return self.graph.add(kind, result, x=self, **arguments)

    def binary(self, kind: str, other: object) -> Traced:
        y = other if isinstance(other, Traced) else np.asarray(other, self.array.dtype)
        with np.errstate(all="ignore"):
            result = _BINARY[kind](self.array, y.array if isinstance(y, Traced) else y)
        return self.op(kind, result, y=y)

    def __add__(self, other: object) -> Traced:
        return self.binary("add", other)

    def __sub__(self, other: object) -> Traced:
        return self.binary("sub", other)

    def __mul__(self, other: object) -> Traced:
        return self.binary("mul", other)

    def __truediv__(self, other: object) -> Traced:
        return self.binary("real_div", other)

    def transpose(self, *perm: int) -> Traced:
        return self.op("transpose", self.array.transpose(perm), perm=perm)

    def reshape(self, *shape: int) -> Traced:
        return self.op("reshape", self.array.reshape(shape), shape=shape)

    def tile(self, *reps: int) -> Traced:
        return self.op("tile", np.tile(self.array, reps), reps=reps)

    def cast(self, dtype: str) -> Traced:
        return self.op("cast", self.array.astype(dtype.replace("fp", "float")), dtype=dtype)

    def exp(self) -> Traced:
        return self.op("exp", np.exp(self.array))

    def relu(self) -> Traced:
        return self.op("relu", np.maximum(self.array, 0))

    def softmax(self, axis: int = -1) -> Traced:
        return self.op("softmax", softmax(self.array, axis), axis=axis)

    def reduce(self, kind: str, *axes: int, keep: bool = True) -> Traced:
        result = _REDUCTIONS[kind](self.array, axes, keepdims=keep)
        return self.op(kind, result, axes=axes, keep_dims=keep)

    def slice(self, axis: int, begin: int, end: int, stride: int = 1) -> Traced:
        """One axis cut; all of it if it has extent 1, as for a mask that is broadcast."""
        if self.shape[axis] == 1:
            return self
        on = np.arange(self.array.ndim) == axis % self.array.ndim
        result = self.array.take(np.arange(self.shape[axis])[begin:end:stride], axis)
        bounds = {"begin": on * begin, "end": on * end, "stride": np.where(on, stride, 1)}
        return self.op("slice_by_index", result, end_mask=~on, **bounds)

    def split(self, axis: int, size: int) -> list[Traced]:
        """Parts of `size`, of which the last may be shorter."""
        arrays = np.split(self.array, range(size, self.shape[axis], size), axis)
        sizes = [a.shape[axis] for a in arrays]
        types = [self.graph.type_of(a) for a in arrays]
        values = self.graph.program.ops("split", types, x=self, axis=axis, split_sizes=sizes)
        return [Traced(v.name, v.type, a, self.graph) for v, a in zip(values, arrays, strict=True)]

    def matmul(self, y: Traced, tx: bool = False, ty: bool = False) -> Traced:
        left = self.array.swapaxes(-1, -2) if tx else self.array
        right = y.array.swapaxes(-1, -2) if ty else y.array
        return self.op("matmul", left @ right, y=y, transpose_x=tx, transpose_y=ty)

    def einsum(self, y: Traced, equation: str = "nchw,nwhu->nchu") -> Traced:
        result = np.einsum(equation, self.array, y.array)
        return self.graph.add("einsum", result, values=[self, y], equation=equation)

    def linear(self, outputs: int) -> Traced:
        weight = self.graph.const(self.graph.random(outputs, self.shape[-1]) / 2)
        bias = self.graph.const(self.graph.random(outputs))
        return self.op("linear", self.array @ weight.array.T + bias.array, weight=weight, bias=bias)


class Graph:
    """Every extent that is a multiple of one of `dynamic` is declared as `?`."""

    def __init__(
        self, opset: str = "ios18", dtype: type = np.float32, dynamic: Sequence[int] = ()
    ) -> None:
        self.program = Program(opset)
        self.dtype = dtype
        self.dynamic = dynamic
        self.expected: dict[str, Array] = {}
        self._rng = np.random.default_rng(0)

    def random(self, *shape: int) -> Array:
        return self._rng.standard_normal(shape).astype(self.dtype)

    def type_of(self, array: Array) -> Type:
        shape = [None if any(n % d == 0 for d in self.dynamic) else n for n in array.shape]
        return Type(array.dtype.name.replace("float", "fp"), shape)

    def given(self, array: Array) -> Traced:
        name = f"in{len(self.program.inputs)}"
        value = self.program.input(name, array, self.type_of(array).shape)
        return Traced(value.name, value.type, array, self)

    def input(self, *shape: int) -> Traced:
        return self.given(self.random(*shape))

    def const(self, array: Array) -> Traced:
        value = self.program.const(array, blob=array.size >= 10 and array.dtype != bool)
        return Traced(value.name, value.type, array, self)

    def add(self, kind: str, result: object, /, **arguments: Any) -> Traced:
        array = np.asarray(result)
        value = self.program.op(kind, self.type_of(array), **arguments)
        return Traced(value.name, value.type, array, self)

    def concat(self, values: Sequence[Traced], axis: int) -> Traced:
        result = np.concatenate([v.array for v in values], axis)
        return self.add("concat", result, values=list(values), axis=axis)

    def output(self, *values: Traced) -> None:
        self.program.output(*values)
        self.expected.update({v.name: v.array for v in values})
