"""A model's inputs and outputs, and Python's values for them."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core


@dataclass(frozen=True)
class Feature:
    """An input, state or output. None stands for a flexible extent, or for no upper bound."""

    name: str
    kind: str
    """array, image, state, int64, double, string or dictionary."""
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    default_shape: tuple[int, ...]
    enumerated_shapes: tuple[tuple[int, ...], ...]
    ranges: tuple[tuple[int, int | None], ...]
    optional: bool
    colors: str | None = None
    """Of an image: rgb, bgr, gray or gray-fp16."""


def _feature(port: _core.Port) -> Feature:
    name, kind, dtype, shape, usual, enumerated, ranges, optional = port.describe()
    return Feature(
        name,
        kind.name,
        dtype,
        tuple(None if extent < 0 else extent for extent in shape),
        tuple(usual),
        tuple(map(tuple, enumerated)),
        tuple((lower, None if upper < 0 else upper) for lower, upper in ranges),
        optional,
        port.colors().name.replace("_", "-") if kind == _core.Kind.image else None,
    )


def as_array(value: object) -> NDArray[Any]:
    """`value` itself, if it is an array whose memory the engines can read."""
    array = np.asarray(value, order="C")
    if array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def element_type(dtype: DTypeLike) -> str:
    """MIL's name for a type of NumPy's. Any other name is taken to be MIL's already."""
    try:
        return np.dtype(dtype).name.replace("float", "fp")
    except TypeError:
        if isinstance(dtype, str):
            return dtype
        raise


def save_arrays(path: Path, arrays: Mapping[str, ArrayLike]) -> Path:
    """As `np.savez`, which cannot save an array that has the name of one of its parameters."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, np.asarray(array))
    return path


def _from_pillow(port: _core.Port, picture: Any) -> NDArray[Any]:
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(picture)
    # Pixels of more than 8 bits would be clipped as RGB.
    if picture.mode.startswith("I;16"):
        return port.from_pixels(as_array(np.dstack([picture] * 3)))
    if picture.mode in ("F", "I"):
        return as_array(picture)[None, None]
    return port.from_pixels(as_array(picture.convert("RGB")))


def _from_rows(port: _core.Port, feature: Feature, pixels: NDArray[Any]) -> NDArray[Any]:
    """An image input's value for `[height, width, channels]`, in RGB order."""
    pixels = pixels[..., :3]
    if pixels.dtype == np.uint8:
        return port.from_pixels(as_array(np.broadcast_to(pixels, (*pixels.shape[:2], 3))))
    # Other numbers are not stretched, which would round them.
    planes = pixels.transpose(2, 0, 1)[None]
    return as_array(planes[:, ::-1] if feature.colors == "bgr" else planes)


class Interface:
    """The features of one function, which are known without compiling it."""

    def __init__(self, parts: Sequence[_core.Model], options: _core.Options) -> None:
        self.ports = _core.Engine.create(parts, options.without_compiling())
        self.inputs = {f.name: f for f in map(_feature, self.ports.inputs())}
        self.states = {f.name: f for f in map(_feature, self.ports.states())}
        self.outputs = {f.name: f for f in map(_feature, self.ports.outputs())}
        self.input_ports = dict(zip(self.inputs, self.ports.inputs(), strict=True))
        self.described_types = {
            name: port.described_type()
            for name, port in zip(self.outputs, self.ports.outputs(), strict=True)
        }
        kinds = [(f.name, f.kind) for f in self.outputs.values()]
        self._scalars = [name for name, kind in kinds if kind in ("int64", "double", "string")]
        self._dictionaries = [
            name for name, kind in kinds if kind == "dictionary" and f"{name}.keys" in self.outputs
        ]
        for name in self._dictionaries:
            del self.outputs[f"{name}.keys"]

    def to_arrays(self, values: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        if not isinstance(values, Mapping):
            raise TypeError(f"the inputs are a {type(values).__name__}; expected a dict by name")
        return {name: self._to_array(name, value) for name, value in values.items()}

    def check_spelling(self, sample: Mapping[str, Any]) -> None:
        """An array that the model does not take may be meant for one that was left out."""
        names = [*self.inputs, *self.states]
        unused = [name for name in sample if name not in names]
        missing = [name for name in names if name not in sample]
        if unused and missing:
            raise _core.Error(
                f"'{unused[0]}' is not an input, and '{missing[0]}' is missing; "
                f"the model's inputs are: {', '.join(names)}"
            )

    def _to_array(self, name: str, value: Any) -> NDArray[Any]:
        port = self.input_ports.get(name)
        if isinstance(value, os.PathLike):
            # The engine has the message for a name that is no input.
            return port.from_picture(value) if port else as_array(0)
        # Pillow's images are told by a method, so that Pillow need not be installed.
        if port and hasattr(value, "getbands"):
            return _from_pillow(port, value)
        array = as_array(value)
        if port and self.inputs[name].colors and array.ndim in (2, 3) and array.size:
            pixels = np.atleast_3d(array)
            if pixels.shape[2] in (1, 3, 4):
                return _from_rows(port, self.inputs[name], pixels)
        return array

    def to_pixels(self, name: str, planes: object) -> NDArray[np.uint8]:
        if name not in self.outputs:
            raise _core.Error(f"'{name}' is not an output; expected {', '.join(self.outputs)}")
        port = next(port for port in self.ports.outputs() if _feature(port).name == name)
        pixels = port.to_pixels(as_array(planes))
        return pixels[..., 0] if pixels.shape[-1] == 1 else pixels

    def from_arrays(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Gives a classifier's label and dictionary the types that coremltools does."""
        for name in self._scalars:
            if arrays[name].size == 1:
                arrays[name] = arrays[name].item()
        for name in self._dictionaries:
            keys = arrays.pop(f"{name}.keys")
            arrays[name] = dict(zip(keys.tolist(), arrays[name].tolist(), strict=True))
        return arrays
