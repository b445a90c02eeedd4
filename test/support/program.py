"""Builds MIL text and its weight.bin from NumPy arrays, without the code under test."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_BLOB_CODES = {
    "fp16": 1, "fp32": 2, "uint8": 3, "int8": 4, "int16": 6, "uint16": 7, "int4": 8,
    "uint1": 9, "uint2": 10, "uint4": 11, "uint3": 12, "uint6": 13, "int32": 14, "uint32": 15,
}  # fmt: skip


@dataclass(frozen=True)
class Type:
    """A tensor type, such as `Type("fp16", (1, None))`; None is a dynamic extent."""

    dtype: str
    shape: Sequence[int | None] = ()

    def __str__(self) -> str:
        extents = ", ".join("?" if n is None else str(n) for n in self.shape)
        return f"tensor<{self.dtype}, [{extents}]>" if len(self.shape) else self.dtype


@dataclass(frozen=True)
class Packed:
    """Integers of a sub-byte type, such as `Packed("uint4", indices)`."""

    dtype: str
    values: Array

    @property
    def bits(self) -> int:
        return int(self.dtype[-1])

    def tobytes(self) -> bytes:
        """One stream of bits, lowest first."""
        column = self.values.astype(np.uint8).reshape(-1, 1)
        bits = np.unpackbits(column, axis=1, count=self.bits, bitorder="little")
        return np.packbits(bits, bitorder="little").tobytes()


@dataclass(frozen=True)
class Value:
    """A named value. Its type is text where it is not a tensor's."""

    name: str
    type: Type | str


def _as_array(value: object) -> Array:
    """NumPy's default widths become MIL's: int32 and fp32."""
    array = np.asarray(value)
    return array.astype({"i8": "i4", "f8": "f4"}.get(array.dtype.str[1:], array.dtype))


def _type_of(value: object) -> Type:
    if isinstance(value, Type):
        return value
    if isinstance(value, Value):
        return _type_of(value.type)
    if isinstance(value, Packed):
        return Type(value.dtype, value.values.shape)
    array = _as_array(value)
    dtype = "string" if array.dtype.kind == "U" else array.dtype.name.replace("float", "fp")
    return Type(dtype, array.shape)


def _spell(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, float):
        return value.hex()
    return json.dumps(value, ensure_ascii=False)


class Program:
    """A program with one function. `inputs` collects the arrays given to `input` and `state`.

    An argument of an op is a `Value`, a list of them, None (left out), or data: an array, a Python
    scalar, list or string, or a `Packed`. Data is written in place, or as a blob if it is `Packed`.
    """

    def __init__(self, opset: str = "ios18", function: str = "main") -> None:
        self.opset = opset
        self.function = function
        self.inputs: dict[str, Array] = {}
        self.function_attributes = ""
        self._parameters: list[str] = []
        self._lines: list[str] = []
        self._outputs: list[str] = []
        self._blobs = bytearray(64)
        self._blob_count = 0
        self._name_count = 0

    def input(self, name: str, array: object, shape: Sequence[int | None] | None = None) -> Value:
        """Declares an input like `array`, or of a `Type`; `shape` may make extents dynamic."""
        like = self._record(name, array)
        return self._declare(name, like if shape is None else Type(like.dtype, shape))

    def set_ranges(self, **ranges: Sequence[Sequence[int]]) -> None:
        """Gives inputs the bounds of each axis. Their default shapes are the least."""
        least = ", ".join(f'{{"{n}", {[low for low, _ in axes]}}}' for n, axes in ranges.items())
        bounds = ", ".join(f'{{"{n}", {list(map(list, axes))}}}' for n, axes in ranges.items())
        self.function_attributes = (
            "FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, "
            "tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>"
            f'((("DefaultShapes", {{{least}}}), ("RangeDims", {{{bounds}}})))'
        )

    def state(self, name: str, array: object) -> Value:
        return self._declare(name, f"state<{self._record(name, array)}>")

    def const(self, data: object, name: str | None = None, blob: bool = False) -> Value:
        value = Value(name or self._fresh("const"), _type_of(data))
        val = self._blob(data) if blob else self._argument(data)
        self._lines.append(f"{value.type} {value.name} = const()[val = {val}];")
        return value

    def op(self, kind: str, like: object, /, name: str | None = None, **arguments: Any) -> Value:
        """Adds an op with one result, whose type is that of `like`; see `ops`."""
        return self.ops(kind, [like], names=[name] if name else None, **arguments)[0]

    def ops(
        self,
        kind: str,
        like: Sequence[object],
        /,
        names: Sequence[str] | None = None,
        attributes: dict[str, object] | None = None,
        blocks: Sequence[str] = (),
        **arguments: Any,
    ) -> list[Value]:
        """Adds an op with a result for each of `like`: an array, `Value`, `Type` or type's text."""
        names = names or [self._fresh(kind) for _ in like]
        results = [Value(n, self._result_type(t)) for n, t in zip(names, like, strict=True)]
        line = ", ".join(f"{r.type} {r.name}" for r in results) + " = " if results else ""
        line += f"{kind}({self._bindings(arguments)})"
        if attributes:
            line += f"[{self._bindings(attributes)}]"
        self._lines.append(line + "".join(blocks) + ";")
        return results

    def block(self, like: Sequence[object], body: Callable[..., Sequence[Value]]) -> str:
        """A nested block for `blocks=`. `body` takes its inputs, adds ops and gives its results."""
        inputs = [Value(self._fresh("arg"), self._result_type(t)) for t in like]
        outer, self._lines = self._lines, []
        results = ", ".join(v.name for v in body(*inputs))
        lines, self._lines = "".join(f"{line}\n" for line in self._lines), outer
        return f"\n({', '.join(f'{v.type} {v.name}' for v in inputs)}) {{\n{lines}}} -> ({results})"

    def output(self, *values: Value) -> None:
        self._outputs += [v.name for v in values]

    def text(self) -> str:
        attributes = f" [{self.function_attributes}]" if self.function_attributes else ""
        return (
            "program(1.3)\n{\n"
            f"    func {self.function}<{self.opset}>({', '.join(self._parameters)}){attributes}"
            " {\n"
            + "".join(f"            {line}\n" for line in self._lines)
            + f"        }} -> ({', '.join(self._outputs)});\n}}\n"
        )

    def save(self, folder: Path) -> Path:
        """Writes model.mil, and any weights, into a folder such as `m.mlmodelc`, and gives it."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.mil").write_text(self.text())
        if self._blob_count:
            struct.pack_into("<II", self._blobs, 0, self._blob_count, 2)
            (folder / "weights").mkdir(exist_ok=True)
            (folder / "weights" / "weight.bin").write_bytes(self._blobs)
        return folder

    def _record(self, name: str, array: object) -> Type:
        if not isinstance(array, Type):
            self.inputs[name] = _as_array(array)
        return _type_of(array)

    def _declare(self, name: str, declared: Type | str) -> Value:
        self._parameters.append(f"{declared} {name}")
        return Value(name, declared)

    def _fresh(self, stem: str) -> str:
        self._name_count += 1
        return f"{stem}_{self._name_count}"

    @staticmethod
    def _result_type(like: object) -> Type | str:
        if isinstance(like, Value):
            return like.type
        return like if isinstance(like, str) else _type_of(like)

    def _bindings(self, arguments: dict[str, Any]) -> str:
        bound = sorted((k, v) for k, v in arguments.items() if v is not None)
        return ", ".join(f"{k} = {self._argument(v)}" for k, v in bound)

    def _argument(self, value: object) -> str:
        if isinstance(value, Value):
            return value.name
        if isinstance(value, list | tuple) and any(isinstance(v, Value) for v in value):
            return f"({', '.join(map(self._argument, value))})"
        if isinstance(value, Packed):
            return self._blob(value)
        return f"{_type_of(value)}({_spell(_as_array(value).tolist())})"

    def _blob(self, value: object) -> str:
        declared = _type_of(value)
        data = (value if isinstance(value, Packed) else _as_array(value)).tobytes()
        padding = -value.values.size * value.bits % 8 if isinstance(value, Packed) else 0
        self._blobs += bytes(-len(self._blobs) % 64)
        offset = len(self._blobs)
        code = _BLOB_CODES[declared.dtype]
        self._blobs += struct.pack("<IIQQQ32x", 0xDEADBEEF, code, len(data), offset + 64, padding)
        self._blobs += data
        self._blob_count += 1
        path = 'string("@model_path/weights/weight.bin")'
        return f"{declared}(BLOBFILE(path = {path}, offset = uint64({offset})))"
