import enum
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Arrays: TypeAlias = dict[str, NDArray[Any]]
# A report as JSON and as text.
_Report: TypeAlias = tuple[str, str]

version: str

class Error(Exception): ...

class Kind(enum.Enum):
    array = 0
    image = 1
    state = 2
    int64 = 3
    double = 4
    string = 5
    dictionary = 6
    sequence = 7
    unknown = 8

class Precision(enum.Enum):
    fp32 = 0
    fp16 = 1
    fast = 2

class Backend(enum.Enum):
    jit = 0
    reference = 1

class Model:
    @staticmethod
    def load(path: str | os.PathLike[str], /) -> Model: ...
    def after_passes(self, pipeline: str, /) -> tuple[Model, str]: ...
    def save(self, path: str | os.PathLike[str], /) -> None: ...
    def text(self, mlir: bool, /) -> str: ...
    def check_function(self, name: str, /) -> None: ...
    def fill_random_weights(self, seed: int, /) -> None: ...
    def statistics(self) -> list[_Report]: ...
    def lint(
        self, chip: str, rules: Sequence[str], skip: Sequence[str], samples: Sequence[_Arrays], /
    ) -> list[_Report]: ...

class Port:
    def describe(
        self,
    ) -> tuple[
        str, Kind, np.dtype[Any], list[int], list[int], list[list[int]], list[list[int]], bool
    ]: ...
    def from_pixels(self, pixels: NDArray[Any], /) -> NDArray[Any]: ...
    def from_picture(self, path: os.PathLike[str], /) -> NDArray[Any]: ...
    def to_pixels(self, planes: NDArray[Any], /) -> NDArray[np.uint8]: ...
    def random_value(self, seed: int, /) -> NDArray[Any]: ...

class Options:
    def __init__(
        self,
        function: str,
        backend: Backend,
        precision: Precision,
        threads: int,
        dump: Sequence[str],
        /,
    ) -> None: ...
    def without_compiling(self) -> Options: ...

class State:
    def read(self, name: str, /) -> NDArray[Any]: ...
    def write(self, values: _Arrays, /) -> None: ...

class Engine:
    @staticmethod
    def create(model: Model, options: Options, /) -> Engine: ...
    def inputs(self) -> list[Port]: ...
    def states(self) -> list[Port]: ...
    def outputs(self) -> list[Port]: ...
    def make_state(self) -> State: ...
    def predict(self, arrays: _Arrays, state: State | None, copy_outputs: bool, /) -> _Arrays: ...

class Limits:
    @property
    def max_nesting(self) -> int: ...
    @max_nesting.setter
    def max_nesting(self, value: int) -> None: ...
    @property
    def max_ops(self) -> int: ...
    @max_ops.setter
    def max_ops(self, value: int) -> None: ...
    @property
    def max_allocation(self) -> int: ...
    @max_allocation.setter
    def max_allocation(self, value: int) -> None: ...
    @property
    def max_loop_trips(self) -> int: ...
    @max_loop_trips.setter
    def max_loop_trips(self, value: int) -> None: ...

def limits() -> Limits: ...
def drift(
    model: Model,
    options: Options,
    ports: Engine,
    samples: Sequence[_Arrays],
    tolerance: float,
    calls: int,
    /,
) -> _Report: ...
def compare(
    baseline: Model,
    other: Model,
    options: Options,
    ports: Engine,
    sample: _Arrays,
    tolerance: float,
    /,
) -> _Report: ...
