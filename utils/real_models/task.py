"""What each model's file defines: the networks to convert, and the job that they do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Run = Callable[[str, Arrays], Arrays]
"""Runs the named network, and gives its outputs and final states."""


class Traceable(torch.nn.Module):  # type: ignore[misc]
    """Makes a module of a function that uses `weights`."""

    def __init__(self, weights: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.weights = weights
        self.forward = function


@dataclass(frozen=True)
class Graph:
    """A module with typical inputs, in its own order, and the names of its outputs."""

    module: Any
    inputs: Arrays
    outputs: Sequence[str]

    def arguments(self) -> tuple[Any, ...]:
        return tuple(torch.from_numpy(array) for array in self.inputs.values())


@dataclass(frozen=True)
class Network:
    """What becomes one package."""

    graph: Graph
    # The largest extent of each flexible axis, by input.
    flexible: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    # The module's buffers that become states, with typical values.
    states: Arrays = field(default_factory=dict)
    # The same call without state, which ONNX lacks. Its first output is that of `graph`.
    stateless: Graph | None = None


@dataclass(frozen=True)
class Outcome:
    """An answer in words, and the numbers that led to it."""

    answer: str
    values: Sequence[NDArray[Any]]


class Task(ABC):
    name: ClassVar[str]
    repository: ClassVar[str]
    networks: ClassVar[tuple[str, ...]]
    # These differ between the models, so that several opsets' compressed forms are covered.
    target: ClassVar[str]
    palette_bits: ClassVar[int]
    # What a person would answer, where there is one right answer.
    truth: ClassVar[str | None] = None

    @abstractmethod
    def network(self, name: str) -> Network:
        """One of `networks`."""

    @abstractmethod
    def expected(self) -> Outcome:
        """Does the job with the published PyTorch model."""

    @abstractmethod
    def solve(self, run: Run) -> Outcome:
        """Does the job with the converted networks."""


def centered(logits: NDArray[Any]) -> NDArray[Any]:
    """Removes the offset that softmax ignores, since a large one would hide errors."""
    wide = logits.astype("float64")
    result: NDArray[Any] = wide - wide.mean(-1, keepdims=True)
    return result
