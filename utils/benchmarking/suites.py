"""The groups of workloads. Each is a module with its own peers and its own part of the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from . import language, networks, ops, reference
from .markdown import Results
from .race import Json


class Suite(Protocol):
    @property
    def NAMES(self) -> Sequence[str]: ...

    @property
    def DEFAULTS(self) -> Sequence[str]:
        """Those of a plain run."""

    def measure(self, name: str, scratch: Path) -> Json | None:
        """Has what `race` gives under "runners". None if the model is not available."""

    def render(self, results: Results) -> str:
        """Its sections of the page."""

    def headline(self, results: Results) -> str:
        """Its item in the README, if it has one."""


SUITES: dict[str, Suite] = {
    "language": language,
    "networks": networks,
    "ops": ops,
    "reference": reference,
}
SUITE_OF = {name: suite for suite in SUITES.values() for name in suite.NAMES}
