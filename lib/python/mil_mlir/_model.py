"""A loaded model, and its state."""

import enum
import json
import math
import os
import re
import shlex
import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike, NDArray

from . import _core, reports
from ._compression import Compressions
from ._edits import MLModel, PathLike
from ._features import Feature, Interface, as_array
from ._graph import Graph
from ._rules import Rule, RuleReport, apply_rules

Inputs: TypeAlias = Mapping[str, Any]
Choice = TypeVar("Choice", bound=enum.Enum)

_PRINTING_PASSES = re.compile(r"\bmil-(print|lint|verify)-")


class State:
    """The tensors that a model keeps between calls. Its other functions can use them too."""

    def __init__(self, state: _core.State) -> None:
        self._state = state

    def read_state(self, name: str) -> NDArray[Any]:
        """A copy of one tensor."""
        return self._state.read(name)

    def write_state(self, name: str, value: ArrayLike) -> None:
        self._state.write({name: as_array(value)})


class Model(Compressions):
    """A model from `load`. Nothing changes it, and any number of threads may use it."""

    rule_reports: Sequence[RuleReport] = ()
    """What each rule did, if `rewrite` made this model."""

    def __init__(
        self,
        model: _core.Model | Sequence[_core.Model],
        options: _core.Options,
        shares_memory: bool,
        log: str = "",
    ) -> None:
        self.log = log
        """What the passes that made this model reported."""
        self._parts = list(model) if isinstance(model, Sequence) else [model]
        self._options = options
        # Whether the engine's outputs may be its inputs, weights or states themselves.
        self._shares_memory = shares_memory
        self._engine: _core.Engine | None = None
        self._known_interface: Interface | None = None
        # By process: a forked child may inherit a lock that nobody will release.
        self._compiling: dict[int, threading.Lock] = {}

    @property
    def _model(self) -> _core.Model:
        if len(self._parts) > 1:
            raise _core.Error(
                f"this model is {len(self._parts)} parts, which only run; "
                "load them one by one, or join them with chain"
            )
        return self._parts[0]

    @property
    def _interface(self) -> Interface:
        # `functools.cached_property` has such a lock too, in Python 3.11.
        if self._known_interface is None:
            self._known_interface = Interface(self._parts, self._options)
        return self._known_interface

    @property
    def inputs(self) -> dict[str, Feature]:
        return dict(self._interface.inputs)

    @property
    def states(self) -> dict[str, Feature]:
        return dict(self._interface.states)

    @property
    def outputs(self) -> dict[str, Feature]:
        return dict(self._interface.outputs)

    @property
    def functions(self) -> list[str]:
        return list(dict.fromkeys(name for part in self._parts for name in part.function_names()))

    def with_function(self, name: str | None) -> Self:
        """The same model, running another function; with None, its default one."""
        if name:
            for part in self._parts:
                part.check_function(name)
        options = self._options.with_function(name or "")
        return type(self)(self._parts, options, self._shares_memory, self.log)

    def compile(self) -> Self:
        """Compiles now, where otherwise the first `predict` would."""
        self._compiled()
        return self

    def _compiled(self) -> _core.Engine:
        with self._compiling.setdefault(os.getpid(), threading.Lock()):
            if self._engine is None:
                self._engine = _core.Engine.create(self._parts, self._options)
            return self._engine

    def make_state(self) -> State:
        """A state of zeros."""
        return State(self._interface.ports.make_state())

    @overload
    def predict(self, data: Inputs, state: State | None = None) -> dict[str, Any]: ...
    @overload
    def predict(
        self, data: Sequence[Inputs], state: State | None = None
    ) -> list[dict[str, Any]]: ...
    def predict(
        self, data: Inputs | Sequence[Inputs], state: State | None = None
    ) -> dict[str, Any] | list[dict[str, Any]]:
        """The outputs by name, or a list of those for a list of inputs.

        The call updates `state`. Without one, it starts from zeros.
        """
        if isinstance(data, Sequence) and not isinstance(data, str):
            return [self.predict(inputs, state) for inputs in data]
        if not isinstance(state, State | None):
            raise TypeError(f"the state is a {type(state).__name__}; expected one from make_state")
        interface = self._interface
        arrays = interface.to_arrays(data)
        engine = self._engine or self._compiled()
        return interface.from_arrays(
            engine.predict(arrays, state._state if state else None, self._shares_memory)
        )

    def to_pixels(self, name: str, value: ArrayLike) -> NDArray[Any]:
        """The value of an image output as uint8 RGB or gray, for `PIL.Image.fromarray`."""
        return self._interface.to_pixels(name, value)

    def random_inputs(self, seed: int = 0) -> dict[str, NDArray[Any]]:
        """The inputs that `mil-run --random-inputs` makes up."""
        interface = self._interface
        return {
            name: port.random_value(seed)
            for name, port in interface.input_ports.items()
            if not interface.inputs[name].optional
        }

    def optimize(self, passes: str = "mil-optimize", *, verbose: bool = False) -> "Model":
        """A new model, on which passes have run.

        They are named as in `"mil-optimize,mil-palettize{bits=4}"`, or as mil-opt's flags.
        Their reports are the new model's `log`. It is printed with `verbose`, or if a pass is
        named whose job is to print.
        """
        model = self._after(_as_pipeline(passes))
        if verbose or _PRINTING_PASSES.search(passes):
            print(model.log, end="")
        return model

    def _after(self, pipeline: str) -> Self:
        model, log = self._model.after_passes(pipeline)
        return type(self)(model, self._options, self._shares_memory, log)

    def split(
        self, parts: int | None = None, *, max_bytes: int | None = None, states: bool = False
    ) -> list["Model"]:
        """So many parts of equal weight, or the fewest whose weights take `max_bytes` each.

        With `states`, each declares only its own layers' share of a cache. `load` runs them as one.
        """
        if (parts is None) == (max_bytes is None):
            raise TypeError("expected either parts or max_bytes")
        if (parts or max_bytes or 0) < 1:
            raise ValueError("expected parts or max_bytes to be at least 1")
        pieces = self._model.split(parts or 0, max_bytes or 0, states)
        return [Model(piece, self._options, self._shares_memory) for piece in pieces]

    def to_coremltools(self, **options: Any) -> Any:
        """A `coremltools.models.MLModel`, which gets the options."""
        from coremltools.models import MLModel as CoreMLModel

        package = tempfile.mkdtemp(suffix=".mlpackage")
        try:
            self.save(package)
            options.setdefault("function_name", self._options.function or None)
            # It removes the package when the process ends.
            return CoreMLModel(package, is_temp_package=True, **options)
        except BaseException:
            shutil.rmtree(package, ignore_errors=True)
            raise

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        onnx_precision: Literal["declared", "fp32"] = "declared",
        onnx_fusable_weights: bool = False,
        onnx_external_data: bool = False,
    ) -> None:
        """Writes the `.mlpackage`, `.mlmodelc`, `.mil`, `.mlir` or `.onnx`, whole or not at all.

        ONNX holds this model's one function. The options are mil-translate's flags.
        """
        precision = _choose(_core.OnnxPrecision, onnx_precision, "ONNX precision")
        flags = (onnx_fusable_weights, onnx_external_data)
        if Path(path).suffix == ".onnx":
            self._model.save_onnx(path, self._options, precision, *flags)
        elif onnx_precision != "declared" or any(flags):
            raise ValueError(f"the options are for ONNX; expected '{path}' to end in .onnx")
        else:
            self._model.save(path)

    def edit(self, function_name: str | None = None, *, stage: int | None = None) -> Graph:
        """A copy of one function to edit, by default the one that this model runs.

        `stage` is the index of a pipeline's stage. No weight is copied.
        """
        options = self._options.with_function(function_name or self._options.function)
        graph = _core.Graph.open(self._model, options.function, stage)
        return Graph(graph, lambda model: Model(model, options, self._shares_memory))

    def rewrite(
        self,
        rules: Rule | Sequence[Rule],
        *,
        verify: bool = False,
        samples: Inputs | Sequence[Inputs] = (),
        tolerance: float | None = None,
    ) -> "Model":
        """A new model, to which the rules were applied; its `log` and `fired` say how often.

        With `verify` or `samples`, each changed function runs before and after, and must agree.
        """
        if tolerance is not None:
            _check_tolerance(tolerance)
        arrays = self._samples(samples)
        listed = [rules] if isinstance(rules, Rule) else list(rules)
        model, found = apply_rules(self._model, listed, verify or bool(arrays), arrays, tolerance)
        result = Model(model, self._options, self._shares_memory, "".join(f"{r}\n" for r in found))
        result.rule_reports = found
        return result

    @property
    def fired(self) -> dict[Rule, int]:
        """How often each rule fired, if `rewrite` made this model."""
        return {report.rule: report.fired for report in self.rule_reports}

    def to_mil(self) -> str:
        return self._model.text(False)

    def to_mlir(self) -> str:
        return self._model.text(True)

    def statistics(self) -> reports.Statistics:
        """Ops, weights and FLOPs. It needs no weight file."""
        return reports.read(reports.Statistics, *_merge(self._model.statistics()))

    def lint(
        self,
        samples: Inputs | Sequence[Inputs] = (),
        *,
        chip: str = "m1",
        rules: Sequence[str] = (),
        skip: Sequence[str] = (),
    ) -> reports.Lint:
        """What may keep the model off the Neural Engine. Some rules need samples."""
        found = self._model.lint(chip, rules, skip, self._samples(samples))
        return reports.read(reports.Lint, *_merge(found))

    def drift(
        self, samples: Inputs | Sequence[Inputs], *, tolerance: float = 2e-2, calls: int = 1
    ) -> reports.Drift:
        """Where fp16 departs from fp32. A sample may hold initial states too.

        Each sample is given `calls` times, and its state is carried from call to call.
        """
        _check_tolerance(tolerance)
        if calls < 1:
            raise ValueError(f"calls is {calls}; expected at least 1")
        if not (arrays := self._samples(samples)):
            raise ValueError("there are no samples; expected at least one")
        for sample in arrays:
            self._interface.check_spelling(sample)
        data, text = _core.drift(
            self._parts, self._options, self._interface.ports, arrays, tolerance, calls
        )
        return reports.read(reports.Drift, json.loads(data), text)

    def compare(
        self,
        other: "Model",
        sample: Inputs | Sequence[Inputs] | None = None,
        *,
        tolerance: float = 2e-2,
        inner_values: bool | None = None,
        logits: str | Sequence[str] = (),
        html: PathLike | None = None,
    ) -> reports.Comparison:
        """How far `other` is from this model, on one sample or many; by default a random one.

        Both run with this model's function, precision and engine. Inner values are compared
        by default if there is one sample, or a page. `logits` names outputs that are such.
        """
        _check_tolerance(tolerance)
        samples = self._samples(self.random_inputs() if sample is None else sample)
        for arrays in samples:
            self._interface.check_spelling(arrays)
        (data, text), page = _core.compare(
            self._parts,
            other._parts,
            self._options,
            self._interface.ports,
            samples,
            tolerance,
            len(samples) == 1 or html is not None if inner_values is None else inner_values,
            [logits] if isinstance(logits, str) else logits,
        )
        if html is not None:
            Path(html).write_text(page, "utf-8")
        return reports.read(reports.Comparison, json.loads(data), text)

    def _samples(self, samples: Inputs | Sequence[Inputs]) -> list[dict[str, NDArray[Any]]]:
        listed = [samples] if isinstance(samples, Mapping) else samples
        return [self._interface.to_arrays(sample) for sample in listed]


def _check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"the tolerance is {tolerance}; expected a finite number of at least 0")


def _as_pipeline(passes: str) -> str:
    if not passes.lstrip().startswith("--"):
        return passes
    flags = (flag.removeprefix("--").partition("=") for flag in shlex.split(passes))
    return ",".join(f"{name}{{{options}}}" if options else name for name, _, options in flags)


def _merge(stages: list[tuple[str, str]]) -> tuple[dict[str, Any], str]:
    """One report from those of a pipeline's programs: lists are joined, and numbers added."""
    merged: dict[str, Any] = {}
    for data, _ in stages:
        for key, value in json.loads(data).items():
            merged[key] = merged[key] + value if isinstance(merged.get(key), list | int) else value
    return merged, "\n".join(text for _, text in stages)


def _choose(choices: type[Choice], name: str, what: str) -> Choice:
    if name not in choices.__members__:
        raise ValueError(
            f"unknown {what} {name!r}; expected one of {', '.join(choices.__members__)}"
        )
    return choices[name]


@dataclass(frozen=True)
class _Text:
    text: str
    folder: PathLike


Source: TypeAlias = PathLike | MLModel | Model | _Text


def _open(source: Source | Sequence[Source]) -> list[_core.Model]:
    if isinstance(source, str | os.PathLike):
        return [_core.Model.load(source)]
    if isinstance(source, _Text):
        return [_core.Model.from_text(source.text, source.folder)]
    if isinstance(source, Model):
        # `load` may fill in weights, and nothing changes a `Model`.
        return [part.copy() for part in source._parts]
    if isinstance(source, Sequence) and not isinstance(source, bytes):
        if not source:
            raise ValueError("there are no parts; expected at least one")
        return [part for each in source for part in _open(each)]
    if isinstance(source, bytes) or not hasattr(source, "save"):
        raise TypeError(f"cannot load a {type(source).__name__}; expected a path or an MLModel")
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "model.mlpackage")
        source.save(str(package))
        return [_core.Model.load(package)]


def load(
    source: Source | Sequence[Source],
    *,
    function_name: str | None = None,
    threads: int | None = None,
    precision: Literal["fp32", "fp16", "fast"] = "fp32",
    engine: Literal["jit", "reference"] = "jit",
    dump: Sequence[str] = (),
    random_weights: bool = False,
    seed: int = 0,
) -> Model:
    """Opens a `.mlpackage`, `.mlmodelc`, `.mil`, `.mlir` or zip, or a coremltools `MLModel`.

    A list of them is the parts of one model, which run in order. A `Model` may be one too.
    The options are mil-run's flags. Nothing is compiled yet.
    """
    if threads is not None and not 1 <= threads <= 1024:
        raise ValueError(f"threads is {threads}; expected 1 to 1024")
    function = function_name or getattr(source, "function_name", None) or ""
    options = _core.Options(
        function,
        _choose(_core.Backend, engine, "engine"),
        _choose(_core.Precision, precision, "precision"),
        threads or 0,
        [dump] if isinstance(dump, str) else dump,
    )
    parts = _open(source)
    for part in parts:
        if function:
            part.check_function(function)
        if random_weights:
            part.fill_random_weights(seed)
    return Model(parts, options, shares_memory=engine == "reference")


def from_text(text: str, folder: PathLike = ".", **options: Any) -> Model:
    """Opens MIL or MLIR text, whose `@model_path` is `folder`. The options are those of `load`."""
    return load(_Text(text, folder), **options)
