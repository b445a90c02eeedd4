"""What the tests of the ready-made edits share."""

from pathlib import Path
from typing import Any

import numpy as np

from .containers import loader_faults, read_spec
from .program import Array, Program, Type

RNG = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return RNG.normal(size=shape).astype(np.float32)


def opened(program: Program, folder: Path) -> Any:
    """By way of a package, which has the defaults that Core ML needs."""
    import mil_mlir

    mil_mlir.load(program.save(folder)).save(folder / "source.mlpackage")
    return mil_mlir.load(folder / "source.mlpackage", engine="reference")


def layer(
    weight: Array, x: str = "x", y: str = "y", opset: str = "ios18", rows: Any = 1
) -> Program:
    """`y = relu(x @ weight.T)`, with the product as `hidden`."""
    p = Program(opset)
    dtype = weight.dtype.name.replace("float", "fp")
    given, result = (Type(dtype, (rows, n)) for n in weight.shape[::-1])
    stored = p.const(weight, "fc_weight", blob=True)
    bias = np.zeros(len(weight), weight.dtype)
    hidden = p.op("linear", result, "hidden", x=p.input(x, given), weight=stored, bias=bias)
    p.output(p.op("relu", result, y, x=hidden))
    return p


def shipped(model: Any, folder: Path) -> tuple[Any, Any]:
    """The model as it comes back from a package that Core ML's rules and coremltools accept, and
    that package's specification."""
    import coremltools as ct

    import mil_mlir

    package = folder / "edited.mlpackage"
    model.optimize("mil-verify-coreml").save(package)
    spec = ct.models.MLModel(str(package), skip_model_load=True).get_spec()
    if read_spec(package).HasField("mlProgram"):
        assert loader_faults(package) == []
    return mil_mlir.load(package, engine="reference"), spec
