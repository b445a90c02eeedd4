"""Checks the values of many ops at once, on each engine and in several variants.

@op_test()
def test_relu(c):
    x = c.floats(3, 19)
    c.add("relu", np.maximum(x, 0), x=x)

A case is written once, in float64, and its floats take the type of the variant. An array becomes
an input of the model; a Python scalar, list or string, or `c.const(array)`, becomes a constant.
"""

from __future__ import annotations

import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .program import Array, Program, Type, Value
from .tools import ROOT, run


@dataclass(frozen=True)
class Variant:
    name: str
    dtype: type[np.floating[Any]]
    precision: str
    dynamic: bool
    """Whether the extents of inputs and results, other than 1, are left open."""


FP32 = Variant("fp32", np.float32, "fp32", dynamic=False)
FP16 = Variant("fp16", np.float16, "fp16", dynamic=False)
DYNAMIC = Variant("dynamic-fp16-in-fp32", np.float16, "fp32", dynamic=True)


class Cases:
    """One model, with the value that each of its outputs must have."""

    def __init__(self, variant: Variant, opset: str) -> None:
        self.variant = variant
        self.program = Program(opset)
        self.rng = np.random.default_rng(0)
        self._expected: dict[str, tuple[str, Array, bool]] = {}

    def rounded(self, values: object) -> Array:
        """`values` as the variant's type holds them, in float64."""
        return np.asarray(values, np.float64).astype(self.variant.dtype).astype(np.float64)

    def floats(self, *shape: int, low: float = -2, high: float = 2) -> Array:
        return self.rounded(self.rng.uniform(low, high, shape))

    def ints(self, *shape: int, low: int = -9, high: int = 10, dtype: Any = np.int32) -> Array:
        return np.asarray(self.rng.integers(low, high, shape)).astype(dtype)

    def bools(self, *shape: int) -> Array:
        return np.asarray(self.rng.random(shape) < 0.5)

    def typed(self, values: object) -> Array:
        """float64 becomes the variant's type, and int64 becomes int32."""
        array = np.asarray(values)
        narrow: dict[str, Any] = {"float64": self.variant.dtype, "int64": np.int32}
        return array.astype(narrow.get(array.dtype.name, array.dtype))

    def type(self, values: object) -> Type:
        array = self.typed(values)
        shape = [None if self.variant.dynamic and n != 1 else n for n in array.shape]
        return Type(array.dtype.name.replace("float", "fp"), shape)

    def input(self, values: object, shape: Sequence[int | None] | None = None) -> Value:
        name = f"in{len(self.program.inputs)}"
        declared = self.type(values).shape if shape is None else shape
        return self.program.input(name, self.typed(values), declared)

    def fixed(self, values: object) -> Value:
        """An input whose shape is static in every variant."""
        return self.input(values, np.shape(self.typed(values)))

    def const(self, values: object) -> Value:
        array = self.typed(values)
        return self.program.const(array, blob=array.dtype.kind == "f" and array.size >= 10)

    def argument(self, value: object) -> object:
        if isinstance(value, np.ndarray):
            return self.input(value)
        if isinstance(value, tuple):
            return [self.argument(item) for item in value]
        return self.typed(value) if type(value) is float else value

    def add(self, kind: str, expected: object, /, exact: bool = False, **arguments: Any) -> None:
        """Adds an op. A tuple holds the values of several results, or of a variadic argument."""
        wanted = expected if isinstance(expected, tuple) else (expected,)
        bound: dict[str, Any] = {name: self.argument(value) for name, value in arguments.items()}
        results = self.program.ops(kind, [self.type(values) for values in wanted], **bound)
        options = {k: v for k, v in arguments.items() if isinstance(v, int | float | str | list)}
        for result, values in zip(results, wanted, strict=True):
            self.expect(result, values, exact, str(options))

    def expect(self, value: Value, expected: object, exact: bool = False, label: str = "") -> None:
        self.program.output(value)
        self.expect_named(value.name, expected, exact, label)

    def expect_named(self, name: str, values: object, exact: bool = False, label: str = "") -> None:
        """For a state, or an output that was added to the program."""
        self._expected[name] = (label, np.asarray(values), exact)

    def check(self, folder: Path, engine: str) -> None:
        precision = f"--precision={self.variant.precision}"
        model = self.program.save(folder)
        faults = self.faults(run(model, self.program.inputs, precision, engine=engine))
        assert not faults, "\n".join([f"in {folder}:", *map(" ".join, faults.items())])

    def faults(self, outputs: Mapping[str, Array]) -> dict[str, str]:
        """What is wrong with each output that is."""
        assert self._expected
        return {
            name: f"{label}: {fault}"
            for name, (label, expected, exact) in self._expected.items()
            if (fault := self._compare(outputs[name], expected, exact))
        }

    def _compare(self, actual: Array, expected: Array, exact: bool) -> str:
        typed = self.typed(expected)
        # A dictionary's values are fp64.
        actual = self.typed(actual)
        if (actual.dtype, actual.shape) != (typed.dtype, typed.shape):
            return f"is {actual.dtype}{actual.shape}; expected {typed.dtype}{typed.shape}"
        if typed.dtype.kind != "f":
            good = actual == typed
        elif exact:
            good = np.isclose(actual, typed, 0, 0, equal_nan=True)
        else:
            # Arithmetic in fp32, and for fp16 half a unit in the last place on top.
            relative = 2e-5 + (2.0**-11 if typed.dtype == np.float16 else 0)
            wanted = np.where(np.isinf(typed), typed, expected)
            good = np.isclose(actual.astype(np.float64), wanted, relative, 2e-5, equal_nan=True)
        if np.all(good):
            return ""
        first = tuple(map(int, np.argwhere(~np.asarray(good))[0]))
        return f"{np.sum(~good)} differ; {first} is {actual[first]}, expected {expected[first]}"


def op_test(
    opset: str = "ios18", variants: Sequence[Variant] = (FP32, FP16, DYNAMIC)
) -> Callable[[Callable[[Cases], None]], Any]:
    """Makes a test of a function that adds cases. The test's `build` gives them without a run."""

    def decorate(add_cases: Callable[[Cases], None]) -> Any:
        def build(variant: Variant = variants[0]) -> Cases:
            cases = Cases(variant, opset)
            add_cases(cases)
            return cases

        @pytest.mark.parametrize("variant", variants, ids=lambda variant: variant.name)
        def test(tmp_path: Path, engine: str, variant: Variant) -> None:
            with np.errstate(all="ignore"):
                build(variant).check(tmp_path / "cases.mlmodelc", engine)

        test.__dict__.update(build=build, variants=variants)
        return test

    return decorate


def op_tests() -> dict[str, Any]:
    """Each `op_test` of test/ops, by names such as `images.resample`."""
    return {
        f"{path.stem.removeprefix('test_')}.{name.removeprefix('test_')}": test
        for path in sorted((ROOT / "test" / "ops").glob("test_*.py"))
        for name, test in runpy.run_path(str(path)).items()
        if callable(test) and hasattr(test, "build")
    }
