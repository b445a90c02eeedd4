"""Rewrites that are written as a pattern and a replacement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from numpy.typing import NDArray

from . import _core
from ._features import element_type
from ._graph import Builder, Value, to_data, to_operand
from ._ops import Ops, operands, schemas


@dataclass(frozen=True)
class _Variable:
    index: int


@dataclass(frozen=True)
class _Result:
    """A result of one of a pattern's ops. Indexing picks another of the same op."""

    op: int
    number: int = 0

    def __getitem__(self, number: int) -> _Result:
        if number < 0:
            raise IndexError(f"found result {number}; expected one counted from the front")
        return _Result(self.op, number)

    def __iter__(self) -> NoReturn:
        raise TypeError("a pattern's op does not unpack; expected an index, as in b.topk(x=x)[1]")


class _Tracer(Ops[Any]):
    """Records the ops of a pattern, in the form that `_core.rewrite` takes."""

    def __init__(self) -> None:
        self.ops: list[tuple[str, dict[str, list[Any]]]] = []

    def const(self, *, val: object) -> object:
        return val

    def _build(self, kind: str, arguments: dict[str, Any]) -> _Result:
        schema = schemas()[kind]
        terms = {
            name: [_to_term(kind, name, item) for item in operands(kind, name, given)]
            for name, given in arguments.items()
            if given is not None
        }
        for name in terms.keys() - schema:
            raise _core.Error(
                f"{kind}: has no parameter '{name}'; expected one of {', '.join(schema)}"
            )
        for name, parameter in schema.items():
            if not parameter.optional and name not in terms:
                raise _core.Error(f"{kind}: {name} is missing; expected a value, or ... for any")
        self.ops.append((kind, terms))
        return _Result(len(self.ops) - 1)

    def reached_from(self, op: int) -> tuple[set[int], set[int]]:
        """The ops and the variables that a match of `op` binds."""
        ops, variables = {op}, set()
        for index in range(op, -1, -1):
            for terms in self.ops[index][1].values() if index in ops else ():
                ops |= {term[0] for term in terms if isinstance(term, tuple)}
                variables |= {term for term in terms if isinstance(term, int)}
        return ops, variables


def _to_term(kind: str, name: str, given: Any) -> Any:
    if given is ...:
        return None
    if isinstance(given, _Variable):
        return given.index
    if isinstance(given, _Result):
        return given.op, given.number
    return to_data(f"{kind}: {name}", element_type(given) if name.endswith("dtype") else given)


def _parameters(function: Callable[..., Any]) -> list[str]:
    """The names that a call must fill by position."""
    return [
        name
        for name, p in inspect.signature(function).parameters.items()
        if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]


class Rule:
    """Replaces each match of `pattern` by what `replacement` builds.

    Both take a builder, and then the pattern's variables:

        Rule(lambda b, x: b.mul(x=x, y=b.sigmoid(x=x)), lambda b, x: b.silu(x=x))

    `condition` takes the variables' values, and says whether the rule applies to them. A
    replacement declines by returning None.
    """

    def __init__(
        self,
        pattern: Callable[..., Any],
        replacement: Callable[..., Any],
        condition: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        variables = _parameters(pattern)[1:]
        tracer = _Tracer()
        root = pattern(tracer, *map(_Variable, range(len(variables))))
        if not isinstance(root, _Result):
            raise TypeError("the pattern returns no op; expected the result of one")
        ops, used = tracer.reached_from(root.op)
        for index, variable in enumerate(variables):
            if index not in used:
                raise ValueError(f"the pattern's result does not depend on '{variable}'")
        self.name = name or "_".join(tracer.ops[index][0] for index in sorted(ops))
        self._ops = tracer.ops
        self._size = len(ops)
        self._root = root
        self._variables = variables
        self._replacement = replacement
        self._condition = condition
        self._condition_builds = bool(condition and len(_parameters(condition)) > len(variables))

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"

    def _replace(self, graph: _core.Graph, numbers: list[int | None]) -> int | NDArray[Any] | None:
        builder = Builder(graph)
        values = [None if number is None else Value(graph, number) for number in numbers]
        try:
            arguments = [builder, *values] if self._condition_builds else values
            if self._condition and not self._condition(*arguments):
                return None
            made = self._replacement(builder, *values)
            return None if made is None else to_operand(graph, "the replacement", made)
        except Exception as error:
            bound = ", ".join(f"{n} = {v!r}" for n, v in zip(self._variables, values, strict=True))
            error.add_note(f"in rule '{self.name}', with {bound}")
            raise


@dataclass(frozen=True)
class RuleReport:
    rule: Rule
    fired: int
    nearest_miss: str | None
    """For a rule that never fired: how far it got, and what stopped it there."""

    def __str__(self) -> str:
        if self.fired:
            return f"{self.rule.name}: fired {self.fired} time{'s' * (self.fired != 1)}"
        return f"{self.rule.name}: never fired; {self.nearest_miss}"


def _report(rule: Rule, fired: int, matched: int, reason: str) -> RuleReport:
    if fired:
        return RuleReport(rule, fired, None)
    if not matched:
        return RuleReport(rule, 0, f"found no {rule._ops[rule._root.op][0]} to start from")
    count = min(matched, rule._size)
    return RuleReport(rule, 0, f"matched {count} of {rule._size} ops, and stopped at {reason}")


def apply_rules(
    model: _core.Model,
    rules: Sequence[Rule],
    verify: bool,
    samples: Sequence[dict[str, NDArray[Any]]],
    tolerance: float | None,
) -> tuple[_core.Model, list[RuleReport]]:
    for rule in rules:
        if not isinstance(rule, Rule):
            raise TypeError(f"found {rule!r}; expected a Rule")
    traced = [
        (r.name, r._ops, (r._root.op, r._root.number), len(r._variables), r._replace) for r in rules
    ]
    try:
        result, found = _core.rewrite(model, traced, verify, samples, tolerance)
    except _core.Error as error:
        # The check is that of mil-opt, and speaks of its flags.
        message = str(error).replace("--rewrite", "the rewrite")
        error.args = (message.replace("with --inputs", "as samples"),)
        raise
    return result, [_report(rule, *each) for rule, each in zip(rules, found, strict=True)]
