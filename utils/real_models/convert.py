"""Converts, compresses and exports a task's networks. Each file is made once, and then kept."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import torch

from .task import Graph, Network, Task

CACHE = Path(os.environ["MIL_MODELS_DIR"]) / "converted"


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """An interrupted `write` leaves nothing under the name."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            write(Path(scratch, name))
            # Another process may have made it meanwhile.
            if not path.exists():
                Path(scratch, name).rename(path)
    return path


def convert(network: Network, target: str) -> Any:
    graph = network.graph
    inputs = []
    for name, array in graph.inputs.items():
        shape: list[Any] = list(array.shape)
        for axis, limit in network.flexible.get(name, {}).items():
            shape[axis] = ct.RangeDim(1, limit, default=shape[axis])
        inputs.append(ct.TensorType(name, shape=shape, dtype=array.dtype.type))
    states = [
        ct.StateType(ct.TensorType(shape=array.shape, dtype=np.float16), name=name)
        for name, array in network.states.items()
    ]
    # transformers multiplies masks by the least float32. That is -inf in fp16, and makes NaNs.
    with mock.patch("torch.finfo", return_value=torch.finfo(torch.float16)):
        traced = torch.jit.trace(graph.module.eval(), graph.arguments(), check_trace=False)
    return ct.convert(
        traced,
        inputs=inputs,
        outputs=[ct.TensorType(name) for name in graph.outputs],
        states=states or None,
        minimum_deployment_target=getattr(ct.target, target),
        compute_precision=ct.precision.FLOAT16,
        skip_model_load=True,
    )


def package(task: Task, network: str, form: str) -> Path:
    """`form` is fp16, palettized or int8, or one of the last two with -twin, decompressed."""

    def load(source: str) -> Any:
        return ct.models.MLModel(str(package(task, network, source)), skip_model_load=True)

    def make() -> Any:
        if form == "fp16":
            return convert(task.network(network), task.target)
        if form == "palettized":
            # Uniform palettes run the same way as k-means ones, and take seconds to make.
            config = cto.OpPalettizerConfig(mode="uniform", nbits=task.palette_bits)
            return cto.palettize_weights(load("fp16"), cto.OptimizationConfig(config))
        if form == "int8":
            config = cto.OpLinearQuantizerConfig(dtype="int8")
            return cto.linear_quantize_weights(load("fp16"), cto.OptimizationConfig(config))
        return cto.decompress_weights(load(form.removesuffix("-twin")))

    return cached(f"{network}.{form}.mlpackage", lambda path: make().save(str(path)))


def save_for_peers(graph: Graph, folder: Path, flexible: Mapping[str, Any] | None = None) -> None:
    """Writes the ONNX export, the graph's inputs, and PyTorch's outputs."""
    results = graph.module.eval()(*graph.arguments())
    results = results if isinstance(results, tuple) else (results,)
    inputs: dict[str, Any] = graph.inputs
    np.savez(folder / "inputs.npz", **inputs)
    expected = {name: x.numpy() for name, x in zip(graph.outputs, results, strict=False)}
    np.savez(folder / "expected.npz", **expected)
    torch.onnx.export(
        graph.module,
        graph.arguments(),
        str(folder / "model.onnx"),
        input_names=list(graph.inputs),
        output_names=list(graph.outputs),
        dynamic_axes={k: list(v) for k, v in (flexible or {}).items() if k in graph.inputs},
        opset_version=17,
    )


def export(task: Task, name: str) -> Path:
    """A folder with the ONNX export, typical inputs for both forms, and PyTorch's first output."""

    def write(folder: Path) -> None:
        folder.mkdir()
        network = task.network(name)
        graph = network.stateless or network.graph
        save_for_peers(graph, folder, network.flexible)
        (folder / "inputs.npz").rename(folder / "peer-inputs.npz")
        inputs: dict[str, Any] = network.graph.inputs | network.states
        np.savez(folder / "inputs.npz", **inputs)
        first = graph.outputs[0]
        np.savez(folder / "expected.npz", **{first: np.load(folder / "expected.npz")[first]})

    return cached(name, write)
