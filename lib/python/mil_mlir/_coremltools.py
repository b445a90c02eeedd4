"""Has coremltools predict through this package.

coremltools reaches Core ML through one class of its extension module, `_MLModelProxy`, and asks
three names whether it may. This module stands in for all four.
"""

import contextlib
import functools
import importlib
import sys
import tempfile
import time
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._features import Feature
from ._model import Model, State, load

# The system whose opsets we have.
_MACOS_VERSION = (15, 0)
_EXTENSION = "coremltools.libcoremlpython"


@contextlib.contextmanager
def _as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except _core.Error as error:
        raise RuntimeError(str(error)) from error


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _to_input(value: Any, feature: Feature | None) -> Any:
    """Core ML takes an image's pixels as they are: it neither turns nor stretches them."""
    if not (feature and feature.colors and hasattr(value, "getbands")):
        return value
    if feature.colors.startswith("gray"):
        return np.asarray(value)[None, None]
    planes = np.asarray(value.convert("RGB")).transpose(2, 0, 1)[None]
    return planes[:, ::-1] if feature.colors == "bgr" else planes


def _to_output(model: Model, feature: Feature, value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if not feature.colors:
        described = model._interface.described_types.get(feature.name, value.dtype)
        return _widened(np.atleast_1d(value).astype(described, copy=False))
    from PIL import Image

    if feature.colors == "gray-fp16":
        return Image.fromarray(value[0, 0].astype(np.float32))
    picture = Image.fromarray(model.to_pixels(feature.name, value))
    return picture if feature.colors == "gray" else picture.convert("RGBA")


class _StateProxy:
    def __init__(self, state: State) -> None:
        self.state = state

    def read_state(self, name: str) -> NDArray[Any]:
        with _as_runtime_errors():
            return _widened(self.state.read_state(name))

    def write_state(self, name: str, value: ArrayLike) -> None:
        with _as_runtime_errors():
            self.state.write_state(name, value)


class _ModelProxy:
    """Its methods have the names that coremltools calls."""

    options: Mapping[str, Any] = types.MappingProxyType({})

    def __init__(
        self, path: str, compute_units: str = "", function: str = "", *hints: object
    ) -> None:
        start = time.perf_counter_ns()
        # The files are mapped now, as the caller may remove them. Compiling waits for a call.
        with _as_runtime_errors():
            self._model = load(path, function_name=function, **self.options)
        self._load_time = time.perf_counter_ns() - start
        self._predict_time: int | None = None
        self._compiled: tempfile.TemporaryDirectory[str] | None = None

    @staticmethod
    def maximum_supported_specification_version() -> int:
        # An op or a type that we lack is refused by name, which says more than a version.
        return sys.maxsize

    @staticmethod
    def compileModel(path: str) -> str:
        compiled = Path(tempfile.mkdtemp(), f"{Path(path).stem}.mlmodelc")
        with _as_runtime_errors():
            load(path).save(compiled)
        return str(compiled)

    def get_compiled_model_path(self) -> str:
        self._compiled = self._compiled or tempfile.TemporaryDirectory()
        path = Path(self._compiled.name, "model.mlmodelc")
        if not path.exists():
            with _as_runtime_errors():
                self._model.save(path)
        return str(path)

    def predict(self, data: Mapping[str, Any], state: _StateProxy | None = None) -> dict[str, Any]:
        model = self._model
        with _as_runtime_errors():
            inputs, outputs = model.inputs, model.outputs
            arrays = {name: _to_input(value, inputs.get(name)) for name, value in data.items()}
            model.compile()
            start = time.perf_counter_ns()
            results = model.predict(arrays, state.state if state else None)
            self._predict_time = time.perf_counter_ns() - start
            return {name: _to_output(model, outputs[name], v) for name, v in results.items()}

    def batchPredict(self, batch: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [self.predict(data) for data in batch]

    def newState(self) -> _StateProxy:
        with _as_runtime_errors():
            return _StateProxy(self._model.make_state())

    def get_load_duration_in_nano_seconds(self) -> int:
        return self._load_time

    def get_last_predict_duration_in_nano_seconds(self) -> int | None:
        return self._predict_time


def _loading_late(method: Callable[..., Any], proxy: type[_ModelProxy]) -> Callable[..., Any]:
    """For a model that was made before the patch, or with `skip_model_load`."""

    @functools.wraps(method)
    def loading(model: Any, *arguments: Any, **options: Any) -> Any:
        if model.__proxy__ is None and model.package_path:
            model.__proxy__ = proxy(model.package_path, "", model.function_name or "")
        return method(model, *arguments, **options)

    return loading


def _swap(old: Mapping[str, object], new: Mapping[str, object]) -> None:
    """Each module of coremltools that imported one of the names has a copy of its own."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "coremltools" and module:
            for key in vars(module).keys() & old.keys():
                if vars(module)[key] is old[key]:
                    setattr(module, key, new[key])


_active = contextlib.ExitStack()


def patch_coremltools(
    *,
    threads: int | None = None,
    precision: Literal["fp32", "fp16", "fast"] = "fp32",
    engine: Literal["jit", "reference"] = "jit",
) -> contextlib.ExitStack:
    """Makes `MLModel.predict` and `make_state` run here. The options are those of `load`.

    The patch lasts until the result is closed, or its `with` block ends, or the next one is made.
    """
    global _active
    models = importlib.import_module("coremltools.models.model")
    platform = importlib.import_module("coremltools._deps")
    _active.close()
    _active = undo = contextlib.ExitStack()

    class Proxy(_ModelProxy):
        options = types.MappingProxyType(
            {"threads": threads, "precision": precision, "engine": engine}
        )

    ours = {
        "_MLModelProxy": Proxy,
        "_IS_MACOS": True,
        "_is_macos": lambda: True,
        "_macos_version": lambda: _MACOS_VERSION,
    }
    theirs = {name: getattr(platform if name == "_IS_MACOS" else models, name) for name in ours}
    _swap(theirs, ours)
    undo.callback(_swap, ours, theirs)

    if original := sys.modules.get(_EXTENSION):
        undo.callback(sys.modules.__setitem__, _EXTENSION, original)
    undo.callback(sys.modules.pop, _EXTENSION)
    sys.modules[_EXTENSION] = types.ModuleType(_EXTENSION)
    vars(sys.modules[_EXTENSION])["_MLModelProxy"] = Proxy

    for name in ("predict", "make_state", "get_compiled_model_path"):
        method = getattr(models.MLModel, name)
        setattr(models.MLModel, name, _loading_late(method, Proxy))
        undo.callback(setattr, models.MLModel, name, method)
    return undo
