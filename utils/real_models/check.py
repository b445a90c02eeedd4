"""Runs each form of a model with mil-run, before and after --mil-optimize."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support import optimize, relative_error, run

from .convert import package
from .task import Outcome, Task

FORMS = ("fp16", "palettized", "int8", "our-6-bit")
TOLERANCE = 1e-2

Packages = Mapping[str, Path]


@dataclass(frozen=True)
class Verdict:
    label: str
    passed: bool
    detail: str


def judge(label: str, actual: Outcome, expected: Outcome, source: str) -> Verdict:
    if actual.answer != expected.answer:
        return Verdict(label, False, f"{actual.answer!r}, but {source} gives {expected.answer!r}")
    error = np.max([relative_error(*x) for x in zip(actual.values, expected.values, strict=True)])
    return Verdict(label, error <= TOLERANCE, f"{error:.1e} from {source}: {actual.answer!r}")


def check(task: Task, form: str, flags: Sequence[str]) -> Iterator[Verdict]:
    def packages(form: str) -> Packages:
        return {name: package(task, name, form) for name in task.networks}

    def rewritten(models: Packages, flag: str) -> Packages:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return {name: optimize(path, folder / path.name, flag) for name, path in models.items()}

    def solve(models: Packages) -> Outcome:
        return task.solve(lambda name, inputs: run(models[name], inputs, *flags))

    with tempfile.TemporaryDirectory() as scratch:
        if form == "our-6-bit":
            if task.truth:
                outcome = solve(rewritten(packages("fp16"), "--mil-palettize=bits=6"))
                yield Verdict(form, task.truth in outcome.answer, repr(outcome.answer))
            return
        if form == "fp16":
            source, expected = "PyTorch", task.expected()
        else:
            source, expected = "its twin", solve(packages(f"{form}-twin"))
        if task.truth and task.truth not in expected.answer:
            yield Verdict(form, False, f"{source} gives {expected.answer!r}, not {task.truth!r}")
        yield judge(form, solve(packages(form)), expected, source)
        optimized = rewritten(packages(form), "--mil-optimize")
        yield judge(f"{form}, optimized", solve(optimized), expected, source)
