"""What the lowering passes give runs on upstream's tools alone, with the right result."""

import ctypes
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import Packed, Program, Type, run, tool

LLVM = Path(os.environ.get("LLVM_PREFIX", "/usr/lib/llvm-22"))
UPSTREAM_PASSES = [
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
DRIVER = """
  func.func private @printMemrefF32(tensor<*xf32>)
  func.func @driver() {{
    %x = arith.constant dense<{x}> : tensor<3x32xf32>
    %open = tensor.cast %x : tensor<3x32xf32> to tensor<?x32xf32>
    %y = call @main(%open) : (tensor<?x32xf32>) -> tensor<?x4xf32>
    %any = tensor.cast %y : tensor<?x4xf32> to tensor<*xf32>
    call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
    return
  }}
"""


def runner_library(name):
    """conda-forge has only the name with a version."""
    return min((LLVM / "lib").glob(f"libmlir_{name}_utils.so*"))


def upstream(name, *arguments, text):
    command = [LLVM / "bin" / name, *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def case(tmp_path):
    """A palettized layer, a softmax and a sort on any number of rows; an input; its result."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 32)).astype(np.float32)
    indices = rng.integers(0, 16, (12, 32))
    lut = rng.normal(0, 0.2, 16).astype(np.float32)
    p = Program()
    weight = p.op(
        "constexpr_lut_to_dense",
        lut[indices],
        indices=Packed("uint4", indices),
        lut=lut.reshape(1, 1, 16, 1),
    )
    rows = Type("fp32", [None, 12])
    logits = p.op("linear", rows, x=p.input("x", x, [None, 32]), weight=weight)
    weights = p.op("softmax", rows, x=logits)
    p.output(p.op("topk", Type("fp32", [None, 4]), name="y", x=weights, k=4, return_indices=False))

    exponentials = np.exp(x.astype(np.float64) @ lut[indices].T)
    expected = np.sort(exponentials / exponentials.sum(1, keepdims=True))[:, :-5:-1]
    return p.save(tmp_path / "m.mlmodelc"), x, expected


def test_linalg_runs_through_mlir_opt_and_mlir_runner(case):
    model, x, expected = case
    linalg = tool("mil-opt", model, "--convert-mil-to-linalg").stdout
    assert "dense_resource" in linalg
    program = linalg.replace("module {", "module {" + DRIVER.format(x=x.tolist()), 1)
    libraries = [runner_library(name) for name in ("runner", "c_runner")]
    printed = upstream(
        "mlir-runner",
        "-e=driver",
        "--entry-point-result=void",
        *(f"--shared-libs={library}" for library in libraries),
        text=upstream("mlir-opt", *UPSTREAM_PASSES, text=program),
    )
    y = json.loads(re.split(r"data = ", printed)[1])
    np.testing.assert_allclose(y, expected, rtol=2e-5)
    np.testing.assert_allclose(y, run(model, {"x": x})["y"], rtol=2e-5)


def compile_function(model, folder):
    """`main`, from a matrix to a matrix of fp32, through its C interface."""
    llvm = tool("mil-opt", model, "--mil-lower-to-llvm").stdout
    ir = upstream("mlir-translate", "--mlir-to-llvmir", text=llvm)
    library = folder / "main.so"
    flags = ["-x", "ir", "-", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-lm", "-o", library]
    upstream("clang", *flags, text=ir)
    ctypes.CDLL(runner_library("c_runner"), ctypes.RTLD_GLOBAL)
    function = ctypes.CDLL(library)["_mlir_ciface_main"]

    def call(x):
        # A memref is two pointers, an offset, its extents and its strides.
        given = np.int64([x.ctypes.data, x.ctypes.data, 0, *x.shape, x.shape[1], 1])
        result = np.zeros_like(given)
        function(*(ctypes.c_void_p(memref.ctypes.data) for memref in (result, given)))
        _, data, offset, rows, columns = result[:5].tolist()
        elements = ctypes.string_at(data + 4 * offset, 4 * rows * columns)
        return np.frombuffer(elements, np.float32).reshape(rows, columns)

    return call


def test_llvm_dialect_is_callable_from_c(case, tmp_path):
    model, x, expected = case
    np.testing.assert_allclose(compile_function(model, tmp_path)(x), expected, rtol=2e-5)


def test_llvm_dialect_reshapes_to_two_dynamic_extents_and_keeps_its_input(tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    p = Program()
    matrix = Type("fp32", [None, None])
    given = p.input("x", matrix)
    shape = p.op("shape", Type("int32", [2]), x=given)
    updated = p.op("slice_update", matrix, x=given, update=[[9.0]], begin=[0, 0], end=[1, 1])
    p.output(p.op("reshape", matrix, x=updated, shape=p.op("reverse", shape, x=shape)))
    y = compile_function(p.save(tmp_path / "m.mlmodelc"), tmp_path)(x)
    assert y.tolist() == [[9, 1], [2, 3], [4, 5]]
    assert x[0, 0] == 0
