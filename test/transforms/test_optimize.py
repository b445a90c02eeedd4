"""What the steps of --mil-optimize do to values and to the weight file."""

import subprocess
import sys

import numpy as np
import pytest

from support import BUILD, ROOT, SHARED, Program, optimize, relative_error, run, sample, tool
from support.models import op_counts, save_functions, weight_file_size

STEPS = [
    "optimize", "fold-constants", "merge-duplicates", "fold-into-products", "remove-dead-ops",
    "remove-no-ops", "fold-casts", "merge-reshapes", "merge-slices", "fuse-activations",
    "fuse-layer-norm", "dequantize", "raise-opset", "fix-shapes",
]  # fmt: skip


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def random_slice(rng, shape):
    """Arguments of slice_by_index and the same index for NumPy."""
    index = []
    for extent in shape:
        begin, end = (int(b) for b in rng.integers(-extent - 1, extent + 2, 2))
        stride = int(rng.choice([1, 1, 2, 3, -1, -2]))
        bounds = [None if rng.random() < 0.5 else bound for bound in (begin, end)]
        squeezes = len(shape) > 1 and rng.random() < 0.15
        index.append(int(rng.integers(-extent, extent)) if squeezes else slice(*bounds, stride))
    ranges = [slice(i, 0, 1) if isinstance(i, int) else i for i in index]
    return tuple(index), {
        "begin": [r.start or 0 for r in ranges],
        "end": [r.stop or 0 for r in ranges],
        "stride": [r.step for r in ranges],
        "begin_mask": [r.start is None for r in ranges],
        "end_mask": [r.stop is None for r in ranges],
        "squeeze_mask": [isinstance(i, int) for i in index],
    }


def test_chains_of_slices_take_what_numpy_takes(tmp_path):
    rng = np.random.default_rng(1)
    x = normal(9, 11, 1)
    p = Program()
    source = p.input("x", x)
    expected = {}
    while len(expected) < 200:
        first, first_arguments = random_slice(rng, x.shape)
        if x[first].size == 0 or x[first].ndim == 0:
            continue
        second, second_arguments = random_slice(rng, x[first].shape)
        y = x[first][second]
        if y.size and y.ndim:
            inner = p.op("slice_by_index", x[first], x=source, **first_arguments)
            outer = p.op("slice_by_index", y, x=inner, **second_arguments)
            p.output(outer)
            expected[outer.name] = y
    out = optimize(
        p.save(tmp_path / "in.mlmodelc"), tmp_path / "out.mlmodelc", "--mil-merge-slices"
    )
    assert op_counts(out)["slice_by_index"] <= len(expected)
    outputs = run(out, p.inputs, engine="reference")
    for name, y in expected.items():
        np.testing.assert_array_equal(outputs[name], y)


def scaled_linear(function, factor):
    p = Program(function=function)
    x, w = normal(3, 64), normal(32, 64, seed=1)
    y = p.op("linear", x @ w.T, x=p.input("x", x), weight=p.const(w, blob=True))
    p.output(p.op("mul", y, name="y", x=y, y=factor))
    return p, x @ w.T * factor


@pytest.mark.parametrize(("other_factor", "multiplies"), [(3.0, 0), (5.0, 1)])
def test_a_shared_weight_is_scaled_only_if_all_functions_agree(tmp_path, other_factor, multiplies):
    (main, y), (other, other_y) = scaled_linear("main", 3.0), scaled_linear("other", other_factor)
    model = save_functions(tmp_path / "in.mlmodelc", main, other)
    out = optimize(model, tmp_path / "out.mlmodelc", "--mil-optimize")
    assert op_counts(out).get("mul", 0) == multiplies
    assert weight_file_size(out) <= weight_file_size(model)
    for name, expected in (("main", y), ("other", other_y)):
        outputs = run(out, main.inputs, f"--function={name}", engine="reference")
        assert relative_error(outputs["y"], expected) < 1e-6


@pytest.mark.parametrize("still_used", [False, True])
def test_slices_of_a_weight_fold_only_if_it_goes_away(tmp_path, still_used):
    w = normal(10, 100)
    p = Program()
    weight, x = p.const(w, blob=True), p.input("x", np.float32([2]))
    for name, begin, end in (("low", 0, 3), ("high", 3, 10)):
        part = p.op(
            "slice_by_size", w[begin:end], x=weight, begin=[begin, 0], size=[end - begin, -1]
        )
        p.output(p.op("mul", part, name=name, x=part, y=x))
    if still_used:
        p.output(p.op("mul", w, x=weight, y=x))
    out = optimize(
        p.save(tmp_path / "in.mlmodelc"), tmp_path / "out.mlmodelc", "--mil-fold-constants"
    )
    assert op_counts(out).get("slice_by_size", 0) == (2 if still_used else 0)
    np.testing.assert_array_equal(run(out, p.inputs, engine="reference")["high"], 2 * w[3:])


def test_weights_merge_only_if_equal_to_the_last_bit(tmp_path):
    w = normal(1000)
    near = w.copy()
    near[-1] = np.nextafter(near[-1], np.float32(9))
    p = Program()
    x = p.input("x", np.float32([1]))
    for name, weight in (("a", w), ("b", w), ("c", near)):
        p.output(p.op("mul", w, name=name, x=x, y=p.const(weight, blob=True)))
    out = optimize(
        p.save(tmp_path / "in.mlmodelc"), tmp_path / "out.mlmodelc", "--mil-merge-duplicates"
    )
    assert op_counts(out)["mul"] == 2
    assert weight_file_size(out) < 3 * w.nbytes
    outputs = run(out, p.inputs, engine="reference")
    assert [outputs[name].tobytes() for name in "abc"] == [w.tobytes(), w.tobytes(), near.tobytes()]


def test_raised_suppression_keeps_its_threshold_and_count(tmp_path):
    boxes = np.float32([[[0, 0, 2, 2], [0, 0.1, 2, 2], [9, 9, 2, 2], [5, 5, 1, 1]]])
    scores = np.float32([[[0.6, 0.1], [0.9, 0.2], [0.1, 0.5], [0.2, 0.3]]])
    expected = {
        "kept": np.float32([[boxes[0, 1], boxes[0, 2], [0] * 4, [0] * 4]]),
        "best": np.float32([[scores[0, 1], scores[0, 2], [0] * 2, [0] * 2]]),
        "indices": np.int32([[1, 2, -1, -1]]),
        "count": np.int32([2]),
    }
    p = Program("ios15")
    results = p.ops(
        "non_maximum_suppression", list(expected.values()), names=list(expected),
        boxes=p.input("boxes", boxes), scores=p.input("scores", scores),
        iou_threshold=0.5, score_threshold=0.4, max_boxes=4,
    )  # fmt: skip
    p.output(*results)
    out = optimize(
        p.save(tmp_path / "in.mlmodelc"), tmp_path / "out.mlpackage", "--mil-raise-opset"
    )
    assert "main<ios18>" in tool("mil-opt", out, "--export-mil").stdout
    outputs = run(out, p.inputs, engine="reference")
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values)


@pytest.mark.shared
@pytest.mark.parametrize("step", sample(STEPS, 4))
def test_traps(step):
    cases = [SHARED / "yardstick/cases.py", SHARED / "cases/traps"]
    flags = [f"--bin={BUILD / 'bin'}", f"--opt=--mil-{step}", "--flag=--engine=reference"]
    subprocess.run([sys.executable, *cases, *flags], cwd=ROOT, check=True)


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", ["asr-decoder", "audio-encoder", "hybrid-llm", "tts-decoder", "whisper-encoder"]
)
def test_a_second_run_changes_nothing(tmp_path, name):
    once = optimize(SHARED / f"models/{name}.mil", tmp_path / "once.mil", "--mil-optimize")
    twice = optimize(once, tmp_path / "twice.mil", "--mil-optimize")
    assert twice.read_text() == once.read_text()
