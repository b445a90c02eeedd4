"""Runs one peer, in a process of its own: peer.py PEER FOLDER THREADS OUTPUTS

For each number on its input, it times that many calls and prints a line of figures.
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Model = Callable[[Arrays], Sequence[NDArray[Any]]]
Opener = Callable[[Path], Model]


def onnx_runtime(threads: int) -> Opener:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3

    def open_model(path: Path) -> Model:
        session = onnxruntime.InferenceSession(path, options)
        return lambda inputs: session.run(None, inputs)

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
        request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
        return lambda x: request.infer(x, share_inputs=True, share_outputs=True).to_tuple()

    return open_model


def read_inputs(folder: Path) -> Arrays:
    own = folder / "peer-inputs.npz"
    return dict(np.load(own if own.exists() else folder / "inputs.npz"))


def main(peer: str, folder: str, threads: str, outputs: str) -> None:
    library, _, precision = peer.partition("-")
    opener = (
        open_vino(int(threads), precision) if library == "openvino" else onnx_runtime(int(threads))
    )
    inputs, names = read_inputs(Path(folder)), np.load(Path(folder, "expected.npz")).files
    start = time.perf_counter()
    model = opener(Path(folder, "model.onnx"))
    opening = time.perf_counter() - start
    for calls in sys.stdin:
        times = []
        for _ in range(int(calls) + 1):
            start = time.perf_counter()
            results = model(inputs)
            times.append(time.perf_counter() - start)
        # An export may name its outputs otherwise, but keeps their order.
        arrays: dict[str, Any] = dict(zip(names, results, strict=False))
        np.savez(outputs, **arrays)
        [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        figures = {"ms": 1e3 * statistics.median(times[1:]), "start_ms": 1e3 * opening}
        print(json.dumps(figures | {"peak_kib": peak}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
