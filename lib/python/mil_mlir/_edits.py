"""The ready-made edits, as methods. Each runs the pass of its name; docs/passes.md has those."""

import abc
import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._features import element_type, save_arrays

PathLike: TypeAlias = str | os.PathLike[str]
Weights: TypeAlias = PathLike | Mapping[str, ArrayLike]
Levels: TypeAlias = float | Iterable[float] | None


class MLModel(Protocol):
    """What is used of `coremltools.models.MLModel`."""

    def save(self, save_path: str, /) -> None: ...


def _spell(value: object) -> str:
    """A value as a pass's option."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        if '"' in text and "'" in text:
            raise ValueError(f"cannot pass on {text!r}, which has both kinds of quote")
        return f"'{text}'" if '"' in text else f'"{text}"'
    if isinstance(value, Mapping):
        return _spell([f"{key}={entry}" for key, entry in value.items()])
    if isinstance(value, Iterable):
        return f"{{{','.join(map(_spell, value))}}}"
    return str(value)


def _as_json(value: object, folder: str) -> Path:
    path = Path(folder, "values.json")
    path.write_text(json.dumps(value))
    return path


def _weights_file(weights: Weights, folder: str) -> PathLike:
    if not isinstance(weights, Mapping):
        return weights
    return save_arrays(Path(folder, "weights.npz"), weights)


def _model_file(model: "PathLike | Edits | MLModel", stem: Path) -> PathLike:
    if isinstance(model, str | os.PathLike):
        return model
    # MLIR keeps the description too, and Core ML's rules do not bind it.
    path = str(stem.with_suffix(".mlir" if isinstance(model, Edits) else ".mlpackage"))
    model.save(path)
    return path


class Edits(abc.ABC):
    """Each method gives a new model. `function` limits an edit to one function."""

    _options: _core.Options

    @abc.abstractmethod
    def _after(self, pipeline: str) -> Self: ...

    @abc.abstractmethod
    def with_function(self, name: str | None) -> Self: ...

    @abc.abstractmethod
    def save(self, path: PathLike) -> None: ...

    def _apply(self, name: str, /, **options: object) -> Self:
        spelled = {key: _spell(value) for key, value in options.items() if value is not None}
        words = (f"{k.replace('_', '-')}={v}" for k, v in spelled.items() if v != "{}")
        return self._after(f"mil-{name}{{{' '.join(words)}}}")

    def rename(self, names: Mapping[str, str], *, function: str | None = None) -> Self:
        """Renames inputs, states and outputs, from each key to its value."""
        return self._apply("rename", features=names, function=function)

    def set_types(self, types: Mapping[str, DTypeLike], *, function: str | None = None) -> Self:
        """Has inputs and outputs be float16, float32 or int32."""
        names = {name: element_type(dtype) for name, dtype in types.items()}
        return self._apply("set-types", features=names, function=function)

    def add_outputs(self, *names: str, function: str | None = None) -> Self:
        return self._apply("add-outputs", names=names, function=function)

    def drop_outputs(self, *names: str, function: str | None = None) -> Self:
        return self._apply("drop-outputs", names=names, function=function)

    def set_metadata(
        self,
        *,
        author: str | None = None,
        license: str | None = None,
        version: str | None = None,
        summary: str | None = None,
        user: Mapping[str, str] | None = None,
        features: Mapping[str, str] | None = None,
    ) -> Self:
        """`user` has the user-defined entries, and `features` a summary for each feature."""
        texts = {"author": author, "license": license, "version": version, "summary": summary}
        fields = {key: text for key, text in texts.items() if text is not None}
        tables = {"user": dict(user or {}), "features": dict(features or {})}
        with tempfile.TemporaryDirectory() as folder:
            return self._apply("set-metadata", file=_as_json({**fields, **tables}, folder))

    def make_image(
        self,
        feature: str,
        *,
        scale: Levels = None,
        bias: Levels = None,
        colors: Literal["rgb", "bgr", "gray", "gray-fp16"] | None = None,
        channels_last: bool = False,
        function: str | None = None,
    ) -> Self:
        """An input was `scale * pixel + bias`. An output's pixels are `scale * value + bias`."""
        return self._apply(
            "make-image",
            feature=feature,
            scale=scale,
            bias=bias,
            colors=colors,
            channels_last=channels_last,
            function=function,
        )

    def make_array(
        self,
        feature: str,
        *,
        scale: Levels = None,
        bias: Levels = None,
        function: str | None = None,
    ) -> Self:
        """Has an image be an array of its pixels, `[1, channels, height, width]`."""
        return self._apply("make-array", feature=feature, scale=scale, bias=bias, function=function)

    def make_classifier(
        self,
        labels: PathLike | Iterable[str] | Iterable[int],
        output: str | None = None,
        *,
        names: Sequence[str] = (),
        keep: bool = False,
        function: str | None = None,
    ) -> Self:
        """Gives `classLabel` and `classLabel_probs`. `labels` may be the path of a file."""
        with tempfile.TemporaryDirectory() as folder:
            if not isinstance(labels, str | os.PathLike):
                plain = [x.item() if isinstance(x, np.generic) else x for x in labels]
                labels = _as_json(plain, folder)
            return self._apply(
                "make-classifier",
                file=labels,
                output=output,
                names=names,
                keep=keep,
                function=function,
            )

    def append_softmax(
        self,
        output: str | None = None,
        *,
        axis: int = -1,
        name: str | None = None,
        keep: bool = False,
        function: str | None = None,
    ) -> Self:
        return self._apply(
            "append-softmax", output=output, axis=axis, names=name, keep=keep, function=function
        )

    def append_argmax(
        self,
        output: str | None = None,
        *,
        axis: int = -1,
        name: str | None = None,
        keep: bool = False,
        function: str | None = None,
    ) -> Self:
        return self._apply(
            "append-argmax", output=output, axis=axis, names=name, keep=keep, function=function
        )

    def append_topk(
        self,
        output: str | None = None,
        *,
        k: int = 5,
        axis: int = -1,
        names: Sequence[str] = (),
        keep: bool = False,
        function: str | None = None,
    ) -> Self:
        return self._apply(
            "append-topk", output=output, k=k, axis=axis, names=names, keep=keep, function=function
        )

    def append_nms(
        self,
        boxes: str | None = None,
        scores: str | None = None,
        *,
        corners: bool = False,
        iou_threshold: float = 0.45,
        score_threshold: float = 0.25,
        max_boxes: int = 100,
        per_class: bool = False,
        names: Sequence[str] = (),
        keep: bool = False,
        function: str | None = None,
    ) -> Self:
        """Gives `kept_boxes`, `kept_scores` and `kept_indices`, best first."""
        return self._apply(
            "append-nms",
            boxes=boxes,
            scores=scores,
            corners=corners,
            iou_threshold=iou_threshold,
            score_threshold=score_threshold,
            max_boxes=max_boxes,
            per_class=per_class,
            names=names,
            keep=keep,
            function=function,
        )

    def replace_weights(
        self,
        weights: Weights,
        *,
        prefix: str | None = None,
        partial: bool = False,
        function: str | None = None,
    ) -> Self:
        """`weights` is an `.npz` or `.safetensors` file, or arrays by name, as a `state_dict`."""
        with tempfile.TemporaryDirectory() as folder:
            file = _weights_file(weights, folder)
            return self._apply(
                "replace-weights", file=file, prefix=prefix, partial=partial, function=function
            )

    def merge_lora(
        self,
        adapter: Weights,
        *,
        alpha: float | None = None,
        scale: float = 1,
        prefix: str | None = None,
        partial: bool = False,
        function: str | None = None,
    ) -> Self:
        """`adapter` is as for `replace_weights`, or a folder that PEFT saved."""
        with tempfile.TemporaryDirectory() as folder:
            return self._apply(
                "merge-lora",
                file=_weights_file(adapter, folder),
                alpha=alpha,
                scale=scale,
                prefix=prefix,
                partial=partial,
                function=function,
            )

    def add_function(
        self, name: str, model: "PathLike | Edits | MLModel", *, source: str | None = None
    ) -> Self:
        """Adds another model's function `source`, by default the one that it runs."""
        if source is None and isinstance(model, Edits):
            source = model._options.function
        options = {"name": name, "from": source or getattr(model, "function_name", None)}
        with tempfile.TemporaryDirectory() as folder:
            file = _model_file(model, Path(folder, "other"))
            return self._apply("add-function", model=file, **options)

    def rename_functions(
        self, names: Mapping[str, str] | None = None, *, default: str | None = None
    ) -> Self:
        """`default` is the function that runs unless another is asked for, by its new name."""
        running = self._options.function
        edited = self._apply("rename-functions", functions=names, default=default)
        return edited.with_function((names or {}).get(running, running))

    def extract_functions(self, *names: str) -> Self:
        """Keeps only these. A single one becomes `main`."""
        running = self._options.function
        edited = self._apply("extract-functions", names=names)
        return edited.with_function(running if running in names and len(names) > 1 else None)

    def chain(
        self,
        *models: "PathLike | Edits | MLModel",
        connect: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
        function: str | None = None,
    ) -> Self:
        """One program that runs `models` next. `connect` gives inputs the outputs they take."""
        with tempfile.TemporaryDirectory() as folder:
            files = [_model_file(m, Path(folder, f"model{i + 1}")) for i, m in enumerate(models)]
            return self._apply("chain", models=files, connect=connect, keep=keep, function=function)
