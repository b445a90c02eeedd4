"""Reads and writes Core ML's containers with coremltools' messages, not the code under test."""

from __future__ import annotations

import json
import struct
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from .program import Array, Program
from .tools import tool

MODEL_ITEM = "Data/com.apple.CoreML/model.mlmodel"
WEIGHTS_ITEM = "Data/com.apple.CoreML/weights"


def translate(source: Path | str, output: Path, *flags: object) -> Path:
    tool("mil-translate", source, *flags, "-o", output)
    return output


def refusal(source: Path | str, output: Path, *flags: object) -> str:
    """What mil-translate says when it fails."""
    return tool("mil-translate", source, *flags, "-o", output, status=1).stderr


def tree(folder: Path) -> dict[str, bytes]:
    """Every file under a folder, by relative path."""
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def blobs(weight_file: Path) -> list[bytes]:
    """The data of each record of a weight file, in order."""
    data, offset, found = weight_file.read_bytes(), 64, []
    for _ in range(struct.unpack_from("<I", data)[0]):
        size, start = struct.unpack_from("<QQ", data, offset + 8)
        found.append(data[start : start + size])
        offset = -(-(start + size) // 64) * 64
    return found


def linear(weight: Array, x: str = "x", y: str = "y", opset: str = "ios18") -> Program:
    """A program that multiplies an input of ones by a weight in its weight file."""
    p = Program(opset)
    ones = p.input(x, np.ones((1, weight.shape[1]), weight.dtype))
    result = np.empty((1, weight.shape[0]), weight.dtype)
    p.output(p.op("linear", result, name=y, x=ones, weight=p.const(weight, "w", blob=True)))
    return p


def messages() -> Any:
    """coremltools' module for model.mlmodel. Importing it takes a second."""
    from coremltools.proto import Model_pb2

    return Model_pb2


def read_spec(package: Path) -> Any:
    return messages().Model.FromString((package / MODEL_ITEM).read_bytes())


def write_spec(spec: Any, package: Path) -> Path:
    """Writes a package's model, and a manifest if it has none."""
    (package / MODEL_ITEM).parent.mkdir(parents=True, exist_ok=True)
    (package / MODEL_ITEM).write_bytes(spec.SerializeToString())
    if not (package / "Manifest.json").exists():
        item = {"author": "test", "description": "", "name": "model.mlmodel"}
        manifest = {
            "fileFormatVersion": "1.0.0",
            "itemInfoEntries": {"A": item | {"path": MODEL_ITEM.removeprefix("Data/")}},
            "rootModelIdentifier": "A",
        }
        (package / "Manifest.json").write_text(json.dumps(manifest))
    return package


def compiled_description(model: Path) -> tuple[int, Any, bytes]:
    """The specification version, description and trailer in a coremldata.bin."""
    data = (model / "coremldata.bin").read_bytes()
    at = 36 + struct.unpack_from("<Q", data, 28)[0]
    version, size = struct.unpack_from("<I28xQ", data, at)
    description = messages().ModelDescription.FromString(data[at + 40 : at + 40 + size])
    return version, description, data[at + 40 + size :]


def loader_faults(package: Path, excuse_folding: bool = False) -> list[str]:
    """Why coremltools refuses a package, or else the defaults that it had to supply.

    With `excuse_folding`, an error in its own folding of constants is no fault.
    """
    from coremltools.converters.mil.frontend.milproto.load import load

    spec = read_spec(package)
    try:
        program = load(spec, spec.specificationVersion, str(package / WEIGHTS_ITEM))
        program._check_invalid_const_tensor_input()
    except Exception as error:  # It raises many kinds.
        # Its folding of constants fails on some ops that it takes with any other operands.
        frames = traceback.extract_tb(error.__traceback__)
        in_folding = any(frame.name == "value_inference" for frame in frames)
        return [] if excuse_folding and in_folding else [repr(error)]
    faults = []
    for name, function in spec.mlProgram.functions.items():
        loaded = {op.outputs[0].name: op for op in program.functions[name].operations}
        for op in function.block_specializations[function.opset].operations:
            made = loaded.get(op.outputs[0].name) if op.outputs else None
            if made and made.op_type == op.type:
                missing = set(made.inputs) - {*op.inputs, *op.attributes}
                faults += [f"{op.type} lacks {param}" for param in missing if param[0] != "_"]
    return faults


def flexible(**inputs: Any) -> str:
    """A function attribute. Each input is its default shape and its ranges, as pairs, or is a list
    of enumerated shapes, of which the first is the default."""

    def entries(values: dict[str, Any]) -> str:
        return "{" + ", ".join(f'{{"{name}", {value}}}' for name, value in values.items()) + "}"

    shapes = "dict<string, tensor<int32, [?]>>"
    first = next(iter(inputs.values()))
    if isinstance(first, tuple):
        title, kind = "RangeDims", "list<tensor<int32, [2]>, ?>"
        listed = {name: ranges for name, (_, ranges) in inputs.items()}
    else:
        title, kind = "EnumeratedShapes", shapes
        listed = {str(i): entries({n: s[i] for n, s in inputs.items()}) for i in range(len(first))}
    defaults = entries({name: value[0] for name, value in inputs.items()})
    return (
        f"FlexibleShapeInformation = tuple<tuple<string, {shapes}>, "
        f"tuple<string, dict<string, {kind}>>>"
        f'((("DefaultShapes", {defaults}), ("{title}", {entries(listed)})))'
    )
