"""Forks, Ctrl-C, and weight files that change. Each runs in a Python of its own."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from support import BUILD, Program, Type

pytest.importorskip("mil_mlir")

RNG = np.random.default_rng(0)
PRELUDE = """
import os, shutil, signal, sys, threading, time
import mil_mlir, numpy as np

def forked(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def error_of(work, kind=mil_mlir.Error):
    try:
        work()
    except kind as error:
        return str(error)
    raise AssertionError("nothing was raised")
"""


def python(folder, script):
    done = subprocess.run(
        [sys.executable, "-Wignore::DeprecationWarning", "-c", PRELUDE + textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(BUILD / "python")},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")


def save_layer(folder):
    """A product that threads share, with a bias and a table that the JIT does not pack."""
    p, y = Program(), Type("fp16", [64, 512])
    table, weight, bias = (
        p.const(RNG.normal(size=shape).astype(np.float16), blob=True)
        for shape in ((8, 512), (512, 512), 512)
    )
    rows = p.op("gather", y, x=table, indices=p.input("ids", Type("int32", [64])))
    p.output(p.op("linear", y, "y", x=rows, weight=weight, bias=bias))
    p.save(folder)


def save_countdown(folder):
    """Takes `n` down to 0, so for a negative one it runs all but for ever."""
    p, number = Program(), Type("fp32")
    blocks = [
        p.block([number], lambda n: [p.op("not_equal", "bool", x=n, y=np.float32(0))]),
        p.block([number], lambda n: [p.op("sub", number, x=n, y=np.float32(1))]),
    ]
    p.output(*p.ops("while_loop", [number], ["y"], loop_vars=[p.input("n", number)], blocks=blocks))
    p.save(folder)


def test_a_child_runs_and_drops_what_it_inherits(tmp_path):
    save_layer(tmp_path / "m.mlmodelc")
    script = """
        models = [mil_mlir.load("m.mlmodelc", threads=3).compile() for _ in range(2)]
        x = models[0].random_inputs()
        y = models[0].predict(x)["y"]

        def child():
            models.pop()
            assert (models[0].predict(x)["y"] == y).all()
            assert len(os.listdir("/proc/self/task")) == 3
            forked(models.clear)
            models[0] = mil_mlir.load("m.mlmodelc", threads=2)
            assert (models[0].predict(x)["y"] == y).all()

        forked(child)
        assert (models[1].predict(x)["y"] == y).all()
    """
    python(tmp_path, script)


def test_a_child_writes_its_weights_apart(tmp_path):
    save_layer(tmp_path / "m.mlmodelc")
    script = """
        def compress(model, bits):
            return model.optimize(f"mil-quantize{{bits={bits}}}")

        x = (alone := mil_mlir.load("m.mlmodelc")).random_inputs()
        expected = compress(alone, 8).predict(x)["y"]
        model = mil_mlir.load("m.mlmodelc")
        compress(model, 4)
        parent_has_written, tell = os.pipe()
        if (child := os.fork()) == 0:
            os.read(parent_has_written, 1)
            model.optimize("mil-palettize{bits=8}")
            os._exit(0)
        own = compress(model, 8)
        os.write(tell, b".")
        assert os.waitpid(child, 0)[1] == 0
        assert (own.predict(x)["y"] == expected).all()
    """
    python(tmp_path, script)


def test_a_fork_waits_for_the_calls_of_other_threads(tmp_path):
    save_layer(tmp_path / "m.mlmodelc")
    script = """
        models, stop = [mil_mlir.load("m.mlmodelc")], threading.Event()
        x = models[0].random_inputs()

        def serve():
            while not stop.is_set():
                models[0].predict(x)
                models[0] = mil_mlir.load("m.mlmodelc")

        (server := threading.Thread(target=serve)).start()
        for _ in range(5):
            forked(lambda: models[0].predict(x))
        stop.set()
        server.join()
    """
    python(tmp_path, script)


def test_a_model_that_another_thread_keeps_busy(tmp_path):
    save_countdown(tmp_path / "m.mlmodelc")
    script = """
        mil_mlir.set_limits(max_loop_trips=2**62)
        model = mil_mlir.load("m.mlmodelc", threads=1)
        model.predict({"n": 1})
        threading.Thread(target=model.predict, args=[{"n": -1}], daemon=True).start()

        def child():
            assert "when the process forked" in error_of(lambda: model.predict({"n": 1}))
            assert mil_mlir.load("m.mlmodelc").predict({"n": 1})["y"] == 0

        start = time.process_time()
        while time.process_time() < start + 0.2:
            time.sleep(0.01)
        forked(child)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        error_of(model.to_mil, KeyboardInterrupt)
        os._exit(0)
    """
    python(tmp_path, script)


def test_ctrl_c_ends_an_endless_call(tmp_path, engine):
    save_countdown(tmp_path / "m.mlmodelc")
    script = f"""
        mil_mlir.set_limits(max_loop_trips=2**62)
        model = mil_mlir.load("m.mlmodelc", engine="{engine}").compile()
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        error_of(lambda: model.predict({{"n": -1}}), KeyboardInterrupt)
        assert model.predict({{"n": 3}})["y"] == 0
    """
    python(tmp_path, script)


def test_ctrl_c_ends_one_vast_product(tmp_path, engine):
    """Its 2 * 10^13 operations would outlast the test."""
    p, side = Program(), 4096
    x = p.input("x", Type("fp32", [1, 1, side, side]))
    w = p.input("w", Type("fp32", [1, 1, side // 4, side // 4]))
    p.output(
        p.op("conv", Type("fp32", [1, 1, side * 3 // 4 + 1, side * 3 // 4 + 1]), x=x, weight=w)
    )
    p.save(tmp_path / "m.mlmodelc")
    script = f"""
        model = mil_mlir.load("m.mlmodelc", engine="{engine}", threads=2).compile()
        inputs = {{name: np.zeros(f.shape, f.dtype) for name, f in model.inputs.items()}}
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        error_of(lambda: model.predict(inputs), KeyboardInterrupt)
    """
    python(tmp_path, script)


def test_ctrl_c_ends_a_pipeline(tmp_path):
    save_layer(tmp_path / "m.mlmodelc")
    script = """
        model = mil_mlir.load("m.mlmodelc")
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        passes = ",".join(["mil-palettize{bits=8},mil-dequantize"] * 5000)
        error_of(lambda: model.optimize(passes), KeyboardInterrupt)
        assert "constexpr" in model.optimize("mil-palettize").to_mil()
    """
    python(tmp_path, script)


def test_a_weight_file_is_overwritten_and_cut_short(tmp_path, engine):
    for name in ("m", "other"):
        save_layer(tmp_path / f"{name}.mlmodelc")
    script = f"""
        file = "m.mlmodelc/weights/weight.bin"
        model, idle = (mil_mlir.load("m.mlmodelc", engine="{engine}") for _ in range(2))
        y = model.predict(x := model.random_inputs())["y"]
        other = file.replace("m.", "other.")
        for damage in (lambda: shutil.copyfile(other, file), lambda: os.truncate(file, 0)):
            damage()
            assert (model.predict(x)["y"] == y).all()
            for work in (lambda: idle.predict(x), lambda: model.save("out.mlpackage")):
                assert "has changed since the model was loaded" in error_of(work)
    """
    python(tmp_path, script)
