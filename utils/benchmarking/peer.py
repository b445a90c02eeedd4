"""Times one peer, in a process of its own: peer.py PEER FOLDER THREADS CALLS OUTPUTS REPORT

The report has the fields of mil-run's.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Model = Callable[[Arrays], Arrays]
Opener = Callable[[Path], Model]


def onnx_runtime(threads: int) -> Opener:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3

    def open_model(path: Path) -> Model:
        session = onnxruntime.InferenceSession(path, options)
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))

    return open_model


def open_vino(threads: int, precision: str) -> Opener:
    # OpenVINO reports its use over the network unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    options = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }

    def open_model(path: Path) -> Model:
        model = openvino.Core().compile_model(path, "CPU", options)
        request = model.create_infer_request()
        aliases = [output.get_names() for output in model.outputs]

        def call(inputs: Arrays) -> Arrays:
            arrays = request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
            return {name: x for names, x in zip(aliases, arrays, strict=True) for name in names}

        return call

    return open_model


def read_inputs(folder: Path) -> Arrays:
    if (folder / "peer-inputs.npz").exists():
        return dict(np.load(folder / "peer-inputs.npz"))
    return {
        name: array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        for name, array in np.load(folder / "inputs.npz").items()
    }


def main(peer: str, folder: str, threads: str, calls: str, outputs: str, report: str) -> None:
    library, _, precision = peer.partition("-")
    opener = (
        open_vino(int(threads), precision) if library == "openvino" else onnx_runtime(int(threads))
    )
    inputs = read_inputs(Path(folder))
    start = time.perf_counter()
    model = opener(Path(folder, "model.onnx"))
    opening = time.perf_counter() - start
    times = []
    for _ in range(int(calls) + 1):
        start = time.perf_counter()
        results = model(inputs)
        times.append(time.perf_counter() - start)
    arrays: dict[str, Any] = {name.removesuffix(".final"): x for name, x in results.items()}
    np.savez(outputs, **arrays)
    fields = {"compile_ms": 1e3 * opening, "median_ms": 1e3 * statistics.median(times[1:])}
    Path(report).write_text(json.dumps(fields))


if __name__ == "__main__":
    main(*sys.argv[1:])
