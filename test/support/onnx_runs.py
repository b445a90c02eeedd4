"""Exports models to ONNX, checks them, and runs them in ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import onnx

from .program import Array
from .tools import tool

onnxruntime.disable_telemetry_events()


def export(model: Path, output: Path, *flags: object) -> Path:
    """The file has passed ONNX's full check."""
    tool("mil-translate", model, *flags, "-o", output)
    onnx.checker.check_model(output, full_check=True)
    return output


class Session:
    def __init__(self, model: Path, optimized: Path | None = None) -> None:
        """`optimized` gets the graph that the runtime makes of the model."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if optimized:
            options.optimized_model_filepath = str(optimized)
        self.runtime = onnxruntime.InferenceSession(model, options)

    def feed(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The arrays in the inputs' types. A state that is not given starts as zeros."""
        feed = dict(inputs)
        for port in self.runtime.get_inputs():
            spelled = port.type.removeprefix("tensor(").removesuffix(")")
            dtype = np.dtype("float32" if spelled == "float" else spelled)
            given = inputs[port.name] if port.name in inputs else np.zeros(port.shape, dtype)
            array = np.asarray(given).astype(dtype, copy=False)
            feed[port.name] = array if port.shape else array.reshape(())
        return feed

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs, and as from mil-run the final states under their own names."""
        names, feed = [output.name for output in self.runtime.get_outputs()], self.feed(inputs)
        outputs = {
            name: y.astype(str) if y.dtype == object else y
            for name, y in zip(names, self.runtime.run(names, feed), strict=True)
        }
        return {n: outputs[f"{n}_out"] for n in feed if f"{n}_out" in outputs} | outputs


def node_kinds(model: Path) -> list[str]:
    return [node.op_type for node in onnx.load(model, load_external_data=False).graph.node]
