"""Small models for the tests of `Model.edit`."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .program import Program, Type


def model_of(body: Callable[..., Any], dtype: str = "fp32", **shapes: Sequence[int]) -> Any:
    """A model whose output `y` is what `body` builds from a builder and the inputs."""
    import mil_mlir

    program = Program()
    inputs = [program.input(name, Type(dtype, shape)) for name, shape in shapes.items()]
    program.output(program.op("identity", inputs[0], name="y", x=inputs[0]))
    with tempfile.TemporaryDirectory() as folder:
        path = program.save(Path(folder, "m.mlmodelc"))
        graph = mil_mlir.load(path, engine="reference").edit()
    graph.replace("y", body(graph.build, *map(graph.__getitem__, shapes)))
    return graph.finish()


def noise(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def kinds(model: Any) -> Mapping[str, int]:
    """The ops by kind, without constants."""
    return {kind: n for kind, n in model.statistics().functions[0].ops.items() if kind != "const"}


def snapshot(graph: Any) -> object:
    """All that a failed edit must leave alone, the unused ops included."""
    ops = [(op, op.inputs, [(v.name, v.type) for v in op.outputs]) for op in graph.ops()]
    return ops, list(graph.ops("const")), graph.inputs, graph.outputs, graph.finish().to_mlir()
