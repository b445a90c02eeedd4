"""A method for each op of MIL, made from the dialect's schema. _ops.pyi has their types."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from . import _core

V = TypeVar("V")

# coremltools' names for the functions that build an op's blocks.
BLOCKS = {"cond": ("_true_fn", "_false_fn"), "while_loop": ("_cond", "_body")}


class Parameter(NamedTuple):
    optional: bool
    variadic: bool


@functools.cache
def schemas() -> dict[str, dict[str, Parameter]]:
    return {
        kind: {name: Parameter(optional, variadic) for name, optional, variadic in parameters}
        for kind, parameters in _core.schemas().items()
    }


def operands(kind: str, name: str, given: object) -> list[object]:
    """The values that an argument binds: none for None, and several to a variadic parameter."""
    parameter = schemas().get(kind, {}).get(name)
    if parameter and parameter.variadic and isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


class UnknownOpError(_core.Error, AttributeError):
    pass


class Ops(Generic[V]):
    def _build(self, kind: str, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *schemas()]

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind not in schemas():
            (nearest,) = difflib.get_close_matches(kind, schemas(), n=1, cutoff=0)
            raise UnknownOpError(f"MIL has no op '{kind}'; the nearest is '{nearest}'")

        def build(*unnamed: object, **arguments: Any) -> Any:
            if unnamed:
                names = ", ".join(schemas()[kind])
                raise TypeError(f"{kind}: an argument has no name; expected one of {names}")
            return self._build(kind, arguments)

        build.__name__ = build.__qualname__ = kind
        vars(build)["__signature__"] = _signature(kind)
        return build


@functools.cache
def _signature(kind: str) -> inspect.Signature:
    optional = {name: parameter.optional for name, parameter in schemas()[kind].items()}
    optional |= dict.fromkeys(BLOCKS.get(kind, ()), False) | {"name": True}
    make = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    return inspect.Signature(
        [make(name, default=None) if flag else make(name) for name, flag in optional.items()]
    )
