"""The package mil_mlir, as the build leaves it in build/python."""

import ast
import doctest
import gc
import math
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image

from support import ROOT, relative_error, run, tool
from support.containers import linear
from support.models import save_functions
from support.program import Program

mil_mlir = pytest.importorskip("mil_mlir")

DEMO = ROOT / "utils" / "demo" / "attention.mlmodelc"
NORM = ROOT / "docs" / "examples" / "rms-norm.mil"
SUM = ROOT / "docs" / "examples" / "running-sum.mil"
RNG = np.random.default_rng(0)


def test_the_manual(tmp_path, monkeypatch):
    for folder in ("docs", "utils"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testfile(str(ROOT / "docs" / "python.md"), module_relative=False)
    assert tried and not failed


def test_the_stubs_name_what_the_module_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = ast.parse((ROOT / "lib" / "python" / "mil_mlir" / "_core.pyi").read_text()).body
    named = [node for node in stubs if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    assert {node.name for node in named} | {"version"} == public(vars(mil_mlir._core))
    for node in named:
        if isinstance(node, ast.ClassDef) and not node.bases:
            members = vars(getattr(mil_mlir._core, node.name))
            assert public(method.name for method in node.body) == public(members)


@pytest.mark.parametrize("suffix", [".mil", ".mlir", ".mlmodelc", ".mlpackage"])
def test_each_container_predicts_what_mil_run_does(tmp_path, suffix):
    mil_mlir.load(DEMO).save(tmp_path / f"m{suffix}")
    model = mil_mlir.load(tmp_path / f"m{suffix}", threads=2, precision="fp16")
    inputs = model.random_inputs(seed=3)
    expected = run(DEMO, {}, "--random-inputs", "--seed=3", "--precision=fp16")["y"]
    np.testing.assert_array_equal(model.predict(inputs)["y"], expected, strict=True)


def unary(folder, kind, like, shape=None):
    p = Program()
    x = p.input("x", like, shape)
    p.output(p.op(kind, x, name="y", x=x))
    return p.save(folder / "m.mlmodelc")


def test_arrays_of_any_layout(tmp_path, engine):
    x = RNG.normal(size=(5, 37)).astype(np.float32)
    model = mil_mlir.load(unary(tmp_path, "abs", x, [None, 37]), engine=engine)
    assert model.inputs["x"].shape == (None, 37)
    shifted = [np.frombuffer(bytes(n) + x.tobytes(), x.dtype, offset=n) for n in (1, 4)]
    layouts = [x[::2], x[:, ::-1], np.asfortranarray(x), x.astype(">f4"), x.astype(float)]
    layouts += [x.tolist(), np.broadcast_to(x[0], x.shape), *(s.reshape(5, 37) for s in shifted)]
    for given, outputs in zip(layouts, model.predict([{"x": x} for x in layouts]), strict=True):
        np.testing.assert_array_equal(outputs["y"], np.abs(given).astype(np.float32), strict=True)


@pytest.mark.parametrize(
    "x", [np.float16([1, 2]), np.int32([[3]]), np.bool_([0, 1]), np.float32(2)]
)
def test_outputs_are_the_callers_own(tmp_path, engine, x):
    p = Program()
    given = p.input("x", x)
    weight = p.const(np.arange(20, dtype=np.float32), "w", blob=True)
    p.output(*(p.op("identity", x, name=name, x=given) for name in "yz"), weight)
    model = mil_mlir.load(p.save(tmp_path / "m.mlmodelc"), engine=engine)
    kept, references = x.copy(), sys.getrefcount(x)
    first, second = model.predict({"x": x}), model.predict({"x": x})
    first["y"][...] = first["w"][...] = 0
    assert sys.getrefcount(x) == references
    np.testing.assert_array_equal(model.predict({"x": x})["w"], np.arange(20))
    del model
    gc.collect()
    for array in (x, first["z"], second["y"]):
        np.testing.assert_array_equal(array, kept, strict=True)


def test_a_matching_array_is_not_copied(tmp_path):
    p = Program()
    x = p.input("x", np.zeros((1, 1), np.float32), [None, None])
    p.output(p.op("shape", np.zeros(2, np.int32), name="y", x=x))
    model = mil_mlir.load(p.save(tmp_path / "m.mlmodelc")).compile()
    # Pages that are never touched take no memory.
    huge = np.zeros((1 << 14, 1 << 13), np.float32)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert model.predict({"x": huge})["y"].tolist() == list(huge.shape)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < huge.nbytes / (4 << 20)


def test_functions_share_a_state(tmp_path, engine):
    def function(name, kind):
        p = Program(function=name)
        total, x = p.state("total", np.zeros(2, np.float16)), p.input("x", np.zeros(2, np.float16))
        y = p.op(kind, x, name="y", x=p.op("read_state", x, input=total), y=x)
        p.ops("write_state", [], data=y, input=total)
        p.output(y)
        return p

    path = save_functions(
        tmp_path / "m.mlmodelc", function("main", "add"), function("times", "mul")
    )
    add, times = (
        mil_mlir.load(path, function_name=name, engine=engine) for name in (None, "times")
    )
    state = add.make_state()
    first = add.predict({"x": [2, 3]}, state)["y"]
    assert times.predict({"x": [5, 7]}, state=state)["y"].tolist() == [10, 21]
    assert state.read_state("total").tolist() == [10, 21]
    assert first.tolist() == add.predict({"x": [2, 3]})["y"].tolist() == [2, 3]
    assert (list(add.inputs), list(add.states), list(add.outputs)) == (["x"], ["total"], ["y"])


def test_threads_share_a_model():
    model = mil_mlir.load(SUM, threads=2)

    def count(step):
        state = model.make_state()
        other = model.optimize()
        return [m.predict({"x": [1, step]}, state)["y"] for m in [model, other] * 100][-1].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [[200, 200 * step] for step in range(4)]


def test_the_gil_is_released():
    model = mil_mlir.load(DEMO, engine="reference").compile()
    inputs = model.random_inputs()
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # The other thread now runs only when this one lets go.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(model.predict(inputs) and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(
    "passes",
    [
        "mil-dequantize,mil-quantize{bits=8 min-size=1}",
        "builtin.module(mil-dequantize,mil-quantize{bits=8 min-size=1})",
        "cse, mil-dequantize, func.func(cse,canonicalize), mil-quantize{min-size=1 exclude=a,b}",
        "--mil-dequantize --mil-quantize='bits=8 min-size=1'",
    ],
)
def test_optimize_leaves_the_old_model(tmp_path, passes):
    model = mil_mlir.load(DEMO)
    text, inputs = model.to_mil(), model.random_inputs()
    quantized = model.optimize(passes)
    assert model.to_mil() == text
    expected = model.predict(inputs)["y"]
    del model
    gc.collect()
    assert "constexpr_lut_to_dense" not in quantized.to_mil()
    assert 0 < relative_error(quantized.predict(inputs)["y"], expected) < 1e-2
    quantized.save(tmp_path / "q.mlpackage")
    saved = run(tmp_path / "q.mlpackage", inputs)["y"]
    np.testing.assert_array_equal(saved, quantized.predict(inputs)["y"])


def test_passes_print_only_when_asked(capfd):
    model = mil_mlir.load(DEMO)
    log = model.optimize("mil-palettize").log
    assert "compressed" in log and capfd.readouterr() == ("", "")
    model.optimize("mil-palettize", verbose=True)
    assert capfd.readouterr().out == log
    model.optimize("--mil-print-stats")
    assert "softmax" in capfd.readouterr().out


def test_a_model_outlives_its_files(tmp_path):
    weight = RNG.normal(size=(8, 8)).astype(np.float16)
    path = linear(weight).save(tmp_path / "m.mlmodelc")
    model = mil_mlir.load(path)
    shutil.rmtree(path)
    linear(-weight).save(path)
    inputs = model.random_inputs()
    assert relative_error(model.predict(inputs)["y"], inputs["x"].astype(float) @ weight.T) < 1e-3


def test_a_model_without_weights(tmp_path):
    bare = shutil.copy(DEMO / "model.mil", tmp_path)
    model = mil_mlir.load(bare).optimize("mil-merge-attention")
    assert model.statistics().weight_bytes > 0
    with pytest.raises(mil_mlir.Error, match=r"weight\.bin' is missing"):
        model.predict(model.random_inputs())
    filled = mil_mlir.load(bare, random_weights=True, dump=["probs"])
    probs = filled.predict(model.random_inputs())["probs"]
    np.testing.assert_allclose(probs.sum(-1), 1, atol=2e-3)


@pytest.mark.parametrize("labels", [["red", "grün", "blue"], [7, 11, 13]])
def test_an_image_classifier_from_coremltools(labels):
    @mb.program(input_specs=[mb.TensorSpec((1, 3, 4, 6))])
    def program(x):
        return mb.reduce_mean(x=x, axes=[2, 3])

    source = ct.convert(
        program,
        inputs=[ct.ImageType("x", (1, 3, 4, 6))],
        classifier_config=ct.ClassifierConfig(labels, predicted_feature_name="label"),
        skip_model_load=True,
    )
    scores = source.get_spec().description.predictedProbabilitiesName
    model = mil_mlir.load(source)
    assert model.inputs["x"].kind == "image"
    outputs = model.predict({"x": Image.new("RGB", (30, 20), (10, 200, 40))})
    assert outputs == {"label": labels[1], scores: dict(zip(labels, [10, 200, 40], strict=True))}
    assert type(outputs["label"]) is type(labels[1])
    assert outputs.keys() == model.outputs.keys()


def test_statistics_and_lint():
    statistics = mil_mlir.load(DEMO).statistics()
    assert statistics.functions[0].ops["linear"] == 4
    assert statistics.functions[0].flops == 4 * 2 * 32 * 64 * 64 + 2 * 2 * 4 * 32 * 32 * 16
    assert str(statistics) == tool("mil-opt", DEMO, "--mil-print-stats").stdout

    model = mil_mlir.load(DEMO)
    lint = model.lint(rules=["all"])
    assert str(lint) == tool("mil-opt", DEMO, "--mil-lint-ane=rules=all").stdout
    rule = next(rule for rule in lint.rules if rule.fix)
    left = model.optimize(rule.fix).lint(rules=[rule.rule]).rules
    assert sum(len(r.findings) for r in left) < len(rule.findings)
    assert lint.unchecked and not model.lint(model.random_inputs(), rules=["all"]).unchecked


def test_drift_and_compare(tmp_path):
    model = mil_mlir.load(NORM)
    small, large = {"x": np.ones((1, 64))}, {"x": np.full((1, 64), 300)}
    assert model.drift(small).passed
    drift = model.drift([small, large])
    failure = drift.failures[0]
    assert (failure.op, failure.sample, failure.operands[0].range.max) == ("mul", 1, 300)
    assert drift.ops[0].own_error == math.inf
    assert "mul 'squares' (line 4) overflows" in str(drift)

    (tmp_path / "other.mil").write_text(NORM.read_text().replace("reduce_mean", "reduce_sum"))
    comparison = model.compare(mil_mlir.load(tmp_path / "other.mil"), small)
    assert (comparison.passed, comparison.first_difference) == (False, "power")
    assert comparison.outputs[0].relative_error == pytest.approx(7 / 8, abs=1e-3)
    assert model.compare(model.optimize()).passed


def test_drift_over_calls():
    model, sample = mil_mlir.load(SUM), {"x": [1, 1], "total": [2040, 2040]}
    assert model.drift(sample).passed
    # From 2048, fp16 loses a step of 1.
    state = next(output for output in model.drift(sample, calls=100).outputs if output.state)
    assert state.relative_error == pytest.approx(1 - 2048 / 2140)


def test_a_misspelt_state_in_a_sample_is_not_taken_for_zeros():
    model = mil_mlir.load(SUM)
    for check in model.drift, lambda sample: model.compare(model, sample):
        with pytest.raises(mil_mlir.Error, match="'totl' is not an input, and 'total' is missing"):
            check({"x": [1, 2], "totl": [3, 4]})
        assert check({"x": [1, 2], "total": [3, 4], "y": [4, 6]}).passed


@pytest.mark.parametrize("limit", ["max_nesting", "max_ops", "max_allocation"])
def test_a_limit_can_be_set(limit):
    """In a process of its own, since limits hold for all of one."""
    script = f"""
import sys
sys.path = {sys.path}
import mil_mlir
for value in 2**40, 1:
    mil_mlir.set_limits({limit}=value)
    model = mil_mlir.load({str(DEMO)!r}, engine="reference")
    print(*model.predict(model.random_inputs()))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.stdout == "y\n"
    assert f"limit of 1; --{limit.replace('_', '-')} raises it" in done.stderr
    with pytest.raises(ValueError, match=f"{limit} is 0; expected a positive"):
        mil_mlir.set_limits(**{limit: 0})


def test_a_bad_model_has_the_tools_message(tmp_path):
    (tmp_path / "bad.mil").write_text(NORM.read_text().replace("[-1]", "[5]"))
    with pytest.raises(mil_mlir.Error) as raised:
        mil_mlir.load(tmp_path / "bad.mil")
    assert f"{raised.value}\n" == tool("mil-opt", tmp_path / "bad.mil", status=1).stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict({}), "input 'x' is missing"),
        (lambda m: m.predict({"x": [1, 2], "z": 1}), "'z' is not an input"),
        (lambda m: m.predict({"x": ["a", "b"]}), "holds string values; expected fp16"),
        (lambda m: m.predict({"x": [1, 2]}, mil_mlir.load(NORM).make_state()), "another model's"),
        (lambda m: m.make_state().read_state("z"), "no state 'z'"),
        (lambda m: m.make_state().write_state("total", [1]), r"has shape \[1\]"),
        (lambda m: m.optimize("mil-nothing"), "'mil-nothing' does not refer to a registered pass"),
        (lambda m: m.optimize("mil-palettize{bits=5}"), "5"),
        (lambda m: m.optimize("convert-mil-to-linalg").predict({"x": [1, 2]}), "lowered"),
        (lambda m: m.optimize("mil-palettize{bits=4"), "missing closing '}'"),
        (lambda m: m.optimize("mil-palettize{nbits=4}"), "cannot add 'mil-palettize"),
        (lambda m: m.save("m.tflite"), "cannot tell the format"),
        (lambda m: m.lint(chip="z9"), "z9"),
        (lambda m: mil_mlir.load(SUM, function_name="z"), "no function 'z'; expected one of main"),
        (lambda m: mil_mlir.load("absent.mlmodelc"), "cannot read"),
    ],
)
def test_errors_leave_the_model_usable(call, message):
    model = mil_mlir.load(SUM, engine="reference")
    with pytest.raises(mil_mlir.Error, match=message):
        call(model)
    assert model.predict({"x": [1, 2]})["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.predict({"x": [1j, 2]}),
        lambda m: m.predict({"x": None}),
        lambda m: m.predict(np.zeros(2)),
        lambda m: m.predict({"x": [1, 2]}, state={}),
        lambda m: m.drift([]),
        lambda m: m.drift({"x": [1, 2]}, tolerance=math.nan),
        lambda m: mil_mlir.load(3),
        lambda m: mil_mlir.load(SUM, precision="fp8"),
        lambda m: mil_mlir.load(SUM, threads=-1),
    ],
)
def test_misuse_says_what_was_expected(call):
    with pytest.raises((TypeError, ValueError), match="; expected "):
        call(mil_mlir.load(SUM, engine="reference"))
