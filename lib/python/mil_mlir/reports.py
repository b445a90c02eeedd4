"""What the analyses give. The fields are those of the tools' JSON, and `str` is their text."""

import math
import typing
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar


@dataclass(frozen=True)
class Report:
    text: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Activation:
    name: str
    op: str
    type: str
    bytes: int


@dataclass(frozen=True)
class FunctionStatistics:
    name: str
    opset: str
    op_count: int
    ops: dict[str, int]
    weight_bytes: int
    weight_bytes_by_encoding: dict[str, int]
    flops: float
    largest_activations: list[Activation]
    assumed_shapes: dict[str, list[int]]
    ops_of_unknown_size: int


@dataclass(frozen=True)
class Statistics(Report):
    functions: list[FunctionStatistics]
    weight_bytes: int


@dataclass(frozen=True)
class Finding:
    function: str | None
    kind: str | None
    name: str | None
    line: int
    detail: str | None
    certain: bool
    fix: str | None
    weight: str | None = None
    bytes: float = 0
    flops: float = 0
    share: float = 0
    """For a rule about speed: the share of its function's bytes or FLOPs that is at stake."""


@dataclass(frozen=True)
class BrokenRule:
    rule: str
    risk: str
    reason: str
    confidence: str
    sources: list[str]
    fix: str | None
    """A flag of mil-opt, which `Model.optimize` takes too."""
    advice: str | None
    findings: list[Finding]


@dataclass(frozen=True)
class Lint(Report):
    chip: str
    rules: list[BrokenRule]
    unchecked: list[str]
    """Rules that say nothing without samples."""


@dataclass(frozen=True)
class Place:
    name: str
    op: str | None
    line: int | None
    weight: str | None = field(default=None, kw_only=True)
    """The name of the nearest weight, which tells the layer."""


@dataclass(frozen=True)
class Range:
    """The bounds are of the finite numbers, if there are any."""

    min: float | None
    max: float | None
    nan: bool
    inf: bool


@dataclass(frozen=True)
class Operand:
    name: str
    range: Range


@dataclass(frozen=True)
class Failure(Place):
    kind: str
    explanation: str
    sample: int
    also_in_fp32: bool
    operands: list[Operand]


@dataclass(frozen=True)
class OpDrift(Place):
    own_error: float
    inherited_error: float
    error: float
    range: Range


@dataclass(frozen=True)
class OutputDrift:
    name: str
    relative_error: float
    finite: bool
    range: Range
    state: bool = False
    first_bad_call: int | None = None


@dataclass(frozen=True)
class Drift(Report):
    passed: bool
    tolerance: float
    first_failure: str | None
    failures: list[Failure]
    outputs: list[OutputDrift]
    ops: list[OpDrift]
    """From the largest own error down."""


@dataclass(frozen=True)
class Difference(Place):
    relative_error: float
    max_abs_error: float
    problem: str | None
    """Why the two disagree whatever the tolerance."""
    psnr: float = math.inf
    cosine: float = 1
    kl: float | None = None
    """For logits and probabilities, as `top1` is."""
    top1: float | None = None
    worst_sample: int | None = None
    """Of several samples, the one with the largest relative error."""
    worst_relative_error: float | None = None


@dataclass(frozen=True)
class Comparison(Report):
    passed: bool
    tolerance: float
    first_difference: str | None
    outputs: list[Difference]
    values: list[Difference]
    samples: int = 1


@dataclass(frozen=True)
class Damage:
    name: str
    relative_error: float
    psnr: float
    cosine: float
    kl: float | None
    top1: float | None


@dataclass(frozen=True)
class Compression(Report):
    bytes: int
    """The most that the weight file takes."""
    held_back: int
    outputs: list[Damage]
    """On the samples that were held back."""
    metric: str
    curve: list[list[float]]
    """Sizes, each with the least error that is estimated for it."""
    recipe: dict[str, Any]
    """To edit, to save as JSON, and to give to `Model.compress`."""


AnyReport = TypeVar("AnyReport", bound=Report)


def read(kind: type[AnyReport], data: dict[str, Any], text: str = "") -> AnyReport:
    """A report from the JSON that a tool wrote."""
    return typing.cast(AnyReport, _convert(kind, {**data, "text": text}))


def _convert(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        # A number that may be absent is infinite only if it is there, as null.
        types = {f.name: f.type for f in fields(kind)}
        types |= {name: float for name in ("kl", "worst_relative_error") if name in value}
        return kind(**{name: _convert(hint, value.get(name)) for name, hint in types.items()})
    if typing.get_origin(kind) is list:
        return [_convert(typing.get_args(kind)[0], item) for item in value or ()]
    # JSON has null for an error that is not finite.
    return math.inf if kind is float and value is None else value
