"""Checks a rewrite of an eager `Graph` against the values that NumPy gave for the original."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .eager import Graph
from .tools import optimize, relative_error, run


@dataclass(frozen=True)
class Rewritten:
    folder: Path

    @property
    def text(self) -> str:
        return (self.folder / "model.mil").read_text()

    @property
    def ops(self) -> Counter[str]:
        return Counter(re.findall(r"\w = (\w+)\(", re.sub(r"\(.*", "(", self.text)))

    def shapes(self, kind: str) -> list[tuple[int, ...]]:
        """The result shape of each op of a kind, with -1 for a dynamic extent."""
        found = re.findall(rf"\[([-\d, ?]*)\]> \w+ = {kind}\(", self.text)
        return [tuple(map(int, shape.replace("?", "-1").split(","))) for shape in found]

    def largest(self, kind: str) -> int:
        return max(map(math.prod, self.shapes(kind)))

    def then(self, *flags: str) -> "Rewritten":
        output = self.folder.with_name(f"{self.folder.stem}+.mlmodelc")
        return Rewritten(optimize(self.folder, output, *flags))

    def check(self, graph: Graph, *flags: str, engine: str = "reference") -> "Rewritten":
        outputs = run(self.folder, graph.program.inputs, *flags, engine=engine)
        for name, expected in graph.expected.items():
            limit = 5e-3 if graph.dtype == np.float16 else 1e-5
            assert relative_error(outputs[name], expected) < limit, name
        assert all(len(shape) <= 5 for shape in self.shapes(r"\w+"))
        return self


def rewrite(graph: Graph, folder: Path, *flags: str) -> Rewritten:
    """Applies `flags`, and checks the results and that a second run changes nothing."""
    result = Rewritten(graph.program.save(folder / "model.mlmodelc")).then(*flags).check(graph)
    assert result.then(*flags).text == result.text
    return result
