"""Serves `mil-random-programs --onnx-judge`: checks each model, and runs it in ONNX Runtime.

A request is `load FOLDER` or `run FOLDER`. The answer is a line, which is empty if all went well.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import onnx


def serve():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = None
    for request in sys.stdin:
        verb, _, folder = request.rstrip("\n").partition(" ")
        model, fault = Path(folder, "model.onnx"), ""
        try:
            if verb == "load":
                onnx.checker.check_model(model, full_check=True)
                session = onnxruntime.InferenceSession(model, options)
            else:
                # The process that loaded it may have crashed since.
                session = session or onnxruntime.InferenceSession(model, options)
                with np.load(Path(folder, "inputs.npz")) as inputs:
                    outputs = session.run(
                        None, {i.name: inputs[i.name] for i in session.get_inputs()}
                    )
                arrays = (y.astype(str) if y.dtype == object else y for y in outputs)
                np.savez(Path(folder, "outputs.npz"), **{str(i): y for i, y in enumerate(arrays)})
        except Exception as error:  # The runtime's kinds share no other base.
            fault = " ".join(repr(error).split())
        print(fault, flush=True)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    while os.fork():
        if not os.WIFSIGNALED(os.wait()[1]):
            sys.exit()
        print("the runtime crashes", flush=True)
    serve()
    # The runtime would wait for a thread that stayed in the parent.
    os._exit(0)
