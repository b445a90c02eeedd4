"""The compressing passes, as methods. docs/compression.md describes them."""

import abc
import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from numpy.typing import NDArray

from . import reports
from ._edits import Edits, PathLike
from ._features import save_arrays

Sample: TypeAlias = Mapping[str, Any] | PathLike
"""Inputs and initial states by name; or a file, or a folder of them."""
Samples: TypeAlias = Sample | Iterable[Sample]
Names: TypeAlias = str | Sequence[str]


class Compressions(Edits):
    """Each method gives a new model, whose `log` has the pass's table."""

    log: str
    compression: reports.Compression | None = None
    """What `compress` chose and measured, in the model that it gave."""

    @abc.abstractmethod
    def _samples(self, samples: Mapping[str, Any]) -> list[dict[str, NDArray[Any]]]: ...

    def _calibrated(self, name: str, samples: Samples | None, /, **options: object) -> Self:
        """Arrays go to files one sample at a time, so a generator of them needs little memory."""
        if samples is None:
            return self._apply(name, **options)
        listed = [samples] if isinstance(samples, Mapping | str | os.PathLike) else samples
        with tempfile.TemporaryDirectory() as folder:
            files: list[PathLike] = []
            for index, sample in enumerate(listed):
                if isinstance(sample, str | os.PathLike):
                    files.append(sample)
                else:
                    path = Path(folder, f"sample-{index}.npz")
                    files.append(save_arrays(path, self._samples(sample)[0]))
            if not files:
                raise ValueError("there are no samples; expected at least one")
            return self._apply(name, inputs=files, **options)

    def palettize(
        self,
        samples: Samples | None = None,
        *,
        bits: int = 6,
        group_size: int = 0,
        channel_scales: bool = False,
        names: Names = (),
        exclude: Names = (),
        min_size: int | None = None,
    ) -> Self:
        """Compresses weights to palettes, calibrated on the samples if there are any."""
        form = {"bits": bits, "group_size": group_size, "channel_scales": channel_scales}
        return self._calibrated(
            "palettize", samples, **form, names=names, exclude=exclude, min_size=min_size
        )

    def quantize(
        self,
        samples: Samples | None = None,
        *,
        bits: Literal[4, 8] = 8,
        block_size: int = 0,
        symmetric: bool = True,
        names: Names = (),
        exclude: Names = (),
        min_size: int | None = None,
    ) -> Self:
        """Compresses weights to integers, calibrated on the samples if there are any."""
        form = {"bits": bits, "block_size": block_size, "symmetric": symmetric}
        return self._calibrated(
            "quantize", samples, **form, names=names, exclude=exclude, min_size=min_size
        )

    def quantize_activations(
        self, samples: Samples, *, ops: Names = (), exclude: Names = (), symmetric: bool = True
    ) -> Self:
        """Rounds activations to int8, over the ranges that the samples give them."""
        return self._calibrated(
            "quantize-activations", samples, ops=ops, exclude=exclude, symmetric=symmetric
        )

    def compress(
        self,
        samples: Samples | None = None,
        *,
        max_bytes: int | str | None = None,
        max_error: float | None = None,
        recipe: Mapping[str, Any] | PathLike | None = None,
        metric: Literal["relative", "kl"] | None = None,
        forms: Names = (),
        bits: Sequence[int] = (),
        trials: int | None = None,
        names: Names = (),
        exclude: Names = (),
        min_size: int | None = None,
        html: PathLike | None = None,
    ) -> Self:
        """Compresses to a size, to an error or by a recipe. See the result's `compression`."""
        with tempfile.TemporaryDirectory() as folder:
            given, saved = Path(folder, "recipe.json"), Path(folder, "saved.json")
            if isinstance(recipe, Mapping):
                given.write_text(json.dumps(recipe))
            model = self._calibrated(
                "compress",
                samples,
                max_bytes=max_bytes,
                max_error=max_error,
                recipe=given if isinstance(recipe, Mapping) else recipe,
                metric=metric,
                forms=forms,
                bits=bits,
                trials=trials,
                names=names,
                exclude=exclude,
                min_size=min_size,
                html=html,
                save_recipe=saved,
            )
            found = json.loads(saved.read_text())
        found["recipe"] = {"weights": found["weights"]}
        model.compression = reports.read(reports.Compression, found, model.log)
        return model
