"""One function of a model, as ops and values that can be edited."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._features import as_array, element_type
from ._ops import BLOCKS, Ops, operands, schemas

if TYPE_CHECKING:
    from ._model import Model


class RangeDim(Protocol):
    """What is used of `coremltools.RangeDim`."""

    lower_bound: int
    upper_bound: int
    default: int


Extent: TypeAlias = int | tuple[int, int] | range | RangeDim


class UnknownNameError(_core.Error, KeyError):
    __str__ = Exception.__str__


class _Handle:
    """An op or a value. Once that is erased, any use of this raises `Error`."""

    def __init__(self, graph: _core.Graph, number: int) -> None:
        self._graph = graph
        self._number = number

    @property
    def erased(self) -> bool:
        return not self._graph.is_alive(self._number)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Handle)
            and self._graph is other._graph
            and self._number == other._number
        )

    def __hash__(self) -> int:
        return self._number

    def _describe(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        try:
            return f"<{type(self).__name__} {self._describe()}>"
        except _core.Error:
            return f"<{type(self).__name__}, erased>"

    def _number_in(self, graph: _core.Graph) -> int:
        if self._graph is not graph:
            raise _core.Error(f"{self!r} is of another graph; expected one of this graph")
        return self._number


class Value(_Handle):
    """An input, or the result of an op."""

    __array_ufunc__ = None

    @property
    def name(self) -> str:
        """Empty for a new value that was given none."""
        return self._graph.describe_value(self._number)[0]

    @property
    def type(self) -> str:
        """As MIL spells it: `tensor<fp16, [1, ?]>`."""
        return self._graph.describe_value(self._number)[1]

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None for a list or a dictionary. Types that NumPy lacks are widened."""
        return self._graph.describe_value(self._number)[2]

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None stands for a flexible extent."""
        return tuple(None if n < 0 else n for n in self._graph.describe_value(self._number)[3])

    @property
    def is_constant(self) -> bool:
        """Whether it has `data`, which may be compressed."""
        return self._graph.describe_value(self._number)[4]

    @property
    def producer(self) -> Op | None:
        """None for an input, or a variable of a loop."""
        number = self._graph.describe_value(self._number)[5]
        return None if number is None else Op(self._graph, number)

    @property
    def users(self) -> list[Op]:
        """The ops that read it, and those with a block that yields it."""
        return [Op(self._graph, number) for number in self._graph.users(self._number)]

    @property
    def data(self) -> NDArray[Any]:
        """A read-only copy of a constant's elements, decompressed. Assign to replace them."""
        array = self._graph.data(self._number)
        array.flags.writeable = False
        return array

    @data.setter
    def data(self, data: ArrayLike) -> None:
        self._graph.set_data(self._number, to_data("data", data))

    def _describe(self) -> str:
        return f"{self.name!r}: {self.type}"


class Op(_Handle):
    @property
    def kind(self) -> str:
        """MIL's name for it, such as `layer_norm`."""
        return self._graph.describe_op(self._number)[0]

    @property
    def name(self) -> str:
        return self._graph.describe_op(self._number)[1]

    @property
    def inputs(self) -> dict[str, Any]:
        """A `Value` for each bound parameter, or a tuple of them for a variadic one."""
        kind, _, arguments, _ = self._graph.describe_op(self._number)
        variadic = [name for name, p in schemas().get(kind, {}).items() if p.variadic]
        return {
            name: values if name in variadic or len(values) > 1 else values[0]
            for name, numbers in arguments
            if (values := tuple(Value(self._graph, number) for number in numbers))
        }

    @property
    def outputs(self) -> tuple[Value, ...]:
        return tuple(Value(self._graph, n) for n in self._graph.describe_op(self._number)[3])

    @property
    def output(self) -> Value:
        """The only result."""
        if len(outputs := self.outputs) != 1:
            raise _core.Error(f"{self._describe()}: has {len(outputs)} results; expected 1")
        return outputs[0]

    def _describe(self) -> str:
        return f"{self.kind} {self.name!r}"


def to_data(what: str, given: object) -> NDArray[Any]:
    listed = given if isinstance(given, list | tuple) else [given]
    if any(isinstance(item, Op) for item in listed):
        raise TypeError(f"{what} is an op; expected a value, such as its `output`")
    if any(isinstance(item, Value) for item in listed):
        raise TypeError(f"{what} holds a value; expected numbers, or one value alone")
    return as_array(given)


def to_operand(graph: _core.Graph, what: str, given: object) -> int | NDArray[Any]:
    return given._number_in(graph) if isinstance(given, Value) else to_data(what, given)


def _to_arguments(
    graph: _core.Graph, kind: str, arguments: Mapping[str, Any]
) -> dict[str, list[int | NDArray[Any]]]:
    return {
        name: [
            to_operand(
                graph,
                f"{kind}: {name}",
                element_type(item) if name.endswith("dtype") and _is_dtype(item) else item,
            )
            for item in operands(kind, name, given)
        ]
        for name, given in arguments.items()
    }


def _is_dtype(given: object) -> TypeGuard[DTypeLike]:
    return isinstance(given, str | type | np.dtype)


class Builder(Ops[Value]):
    """Adds ops to a graph: `build.softmax(x=logits, axis=-1)`.

    Numbers and arrays become constants of the type that the op wants. An op with several
    results gives a tuple.
    """

    def __init__(self, graph: _core.Graph) -> None:
        self._graph = graph

    def const(
        self, *, val: ArrayLike, dtype: DTypeLike | None = None, name: str | None = None
    ) -> Value:
        """`dtype` may be a type of MIL's alone, such as `"uint4"`."""
        elements = "" if dtype is None else element_type(dtype)
        number = self._graph.constant(to_data("const: val", val), elements, name or "")
        return Value(self._graph, number)

    def _build(self, kind: str, arguments: dict[str, Any]) -> Any:
        name = arguments.pop("name", None) or ""
        blocks = []
        for parameter in BLOCKS.get(kind, ()):
            if not callable(function := arguments.pop(parameter, None)):
                raise _core.Error(f"{kind}: {parameter} is {function!r}; expected a function")
            blocks.append(self._as_block(f"{kind}: the result of {parameter}", function))
        numbers = self._graph.build(kind, _to_arguments(self._graph, kind, arguments), name, blocks)
        results = tuple(Value(self._graph, number) for number in numbers)
        return results if len(results) > 1 else next(iter(results), None)

    def _as_block(
        self, what: str, function: Callable[..., Any]
    ) -> Callable[[list[int]], list[int | NDArray[Any]]]:
        def block(variables: list[int]) -> list[int | NDArray[Any]]:
            results = function(*(Value(self._graph, number) for number in variables))
            listed = results if isinstance(results, list | tuple) else [results]
            return [to_operand(self._graph, what, result) for result in listed]

        return block


class Graph:
    """A copy of one function, from `Model.edit`.

    Each edit is checked at once, and types are inferred again downstream of it. One that raises
    leaves the graph as it was. Where a value is expected, its name will do.
    """

    def __init__(self, graph: _core.Graph, wrap: Callable[[_core.Model], Model]) -> None:
        self._graph = graph
        self._wrap = wrap
        self.build = Builder(graph)

    @property
    def inputs(self) -> dict[str, Value]:
        """The inputs and the states."""
        return {name: Value(self._graph, n) for name, n in self._graph.interface()[0]}

    @property
    def outputs(self) -> dict[str, Value]:
        return {name: Value(self._graph, n) for name, n in self._graph.interface()[1]}

    def __getitem__(self, name: str) -> Value:
        if (number := self._graph.find(name)) is None:
            raise UnknownNameError(f"the graph has no value '{name}'")
        return Value(self._graph, number)

    def __contains__(self, name: str) -> bool:
        return self._graph.find(name) is not None

    def __iter__(self) -> Iterator[Op]:
        return self.ops()

    def ops(self, *kinds: str) -> Iterator[Op]:
        """The ops of these kinds in order, or all but `const`; those within blocks too.

        It leaves out the ops that are added or erased while it runs.
        """
        numbers = self._graph.ops(kinds)
        return (Op(self._graph, number) for number in numbers if self._graph.is_alive(number))

    def replace(self, old: Value | str, new: Value | ArrayLike) -> None:
        """Has the users of `old` read `new`, but for those that `new` is computed from.

        So `replace(y, build.relu(x=y))` inserts an op. What only `old` needed is erased.
        """
        if isinstance(new, str) and new in self:
            new = self[new]
        self._graph.replace(self._value(old), to_operand(self._graph, "the replacement", new))

    def update(self, op: Op, /, **arguments: Any) -> None:
        """Changes some arguments of an op. None takes one back to its default."""
        self._graph.update(self._op(op), _to_arguments(self._graph, op.kind, arguments))

    def erase(self, op: Op) -> None:
        """Erases an op that has no users, and what only it needed."""
        self._graph.erase(self._op(op))

    def remove_unused(self) -> None:
        """Erases the ops that no output or state needs, as `finish` would."""
        self._graph.remove_unused()

    def rename(self, value: Value | str, name: str) -> None:
        if isinstance(value, str):
            self._value(value)
            self._graph.rename(value, name)
        else:
            self._graph.rename_value(self._value(value), name)

    def add_input(self, name: str, shape: Sequence[int], dtype: DTypeLike = "float32") -> Value:
        self._graph.add_input(name, _integers(shape), element_type(dtype))
        return self[name]

    def remove_input(self, name: str) -> None:
        self._graph.remove_input(name)

    def add_output(self, value: Value | str, name: str | None = None) -> None:
        self._graph.add_output(self._value(value), name or "")

    def remove_output(self, name: str) -> None:
        self._graph.remove_output(name)

    def set_input(
        self,
        name: str,
        shape: Sequence[Extent] | None = None,
        dtype: DTypeLike | None = None,
        *,
        enumerated: Sequence[Sequence[int]] = (),
    ) -> None:
        """Gives an input other extents or elements, and repairs the shapes that held the old.

        An extent may be the bounds of a range, as in `(1, (8, 512))`. With `enumerated`
        shapes, `shape` is the default among them. New elements are cast to the old ones.
        """
        shapes = {} if shape is None else {name: _listed_shapes(shape)}
        if enumerated:
            listed = [_integers(each) for each in enumerated]
            usual = [] if shape is None else _integers(shape)
            shapes[name] = (usual, [usual, *listed] if usual not in (*listed, []) else listed, [])
        self._value(name)
        self._graph.set_inputs(shapes, {} if dtype is None else {name: element_type(dtype)})

    def set_inputs(self, shapes: Mapping[str, Sequence[Extent]]) -> None:
        """`set_input` for inputs that only fit if they change together."""
        self._graph.set_inputs({name: _listed_shapes(shape) for name, shape in shapes.items()}, {})

    def finish(self) -> Model:
        """A model of the graph as it is now, without its unused ops. Editing may go on."""
        return self._wrap(self._graph.finish())

    def _value(self, value: Value | str) -> int:
        if isinstance(value, str):
            value = self[value]
        if not isinstance(value, Value):
            raise TypeError(f"found {value!r}; expected a value or its name")
        return value._number_in(self._graph)

    def _op(self, op: Op) -> int:
        if not isinstance(op, Op):
            raise TypeError(f"found {op!r}; expected an op")
        return op._number_in(self._graph)


def _integers(extents: Sequence[Any]) -> list[int]:
    try:
        return [operator.index(extent) for extent in extents]
    except TypeError:
        raise TypeError(f"found the extents {extents!r}; expected integers") from None


def _bounds(extent: Any) -> tuple[int, int, int]:
    """The lower bound, the upper one, and the default or 0."""
    if isinstance(extent, range) and extent.step == 1:
        return extent.start, extent.stop - 1, 0
    if hasattr(extent, "upper_bound"):
        return extent.lower_bound, extent.upper_bound, extent.default
    if isinstance(extent, tuple | list) and len(extent) == 2:
        lower, upper = _integers(extent)
        return lower, upper, 0
    if not hasattr(extent, "__index__"):
        raise TypeError(f"found the extent {extent!r}; expected an integer, or (lower, upper)")
    return extent, extent, extent


def _listed_shapes(
    shape: Sequence[Extent],
) -> tuple[list[int], list[list[int]], list[tuple[int, int]]]:
    bounds = [_bounds(extent) for extent in shape]
    usual = [default for _, _, default in bounds]
    return usual, [], [(lower, upper) for lower, upper, _ in bounds]
