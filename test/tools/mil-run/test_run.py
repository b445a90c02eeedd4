"""How mil-run binds, checks, converts and writes arrays."""

import copy
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from support import Program, Type, run, tool

REFERENCE = "--engine=reference"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def doubler(folder, like=X, shape=None, attributes=""):
    p = Program()
    p.function_attributes = attributes
    x = p.input("x", like, shape)
    p.output(p.op("add", x, name="y", x=x, y=x))
    return p.save(folder / "double.mlmodelc")


def accumulator(folder, source="x", result="y"):
    """total += source; result = total"""
    p = Program()
    x, total = p.input(source, Type("fp16", (2,))), p.state("total", Type("fp16", (2,)))
    y = p.op("add", x, name=result, x=p.op("read_state", x, input=total), y=x)
    p.ops("write_state", [], input=total, data=y)
    p.output(y)
    return p.save(folder / f"{result}.mlmodelc")


def refusal(model, arrays, *flags):
    np.savez(model.parent / "in.npz", **arrays)
    given = f"--inputs={model.parent / 'in.npz'}"
    return tool("mil-run", model, given, REFERENCE, *flags, status=1).stderr


@pytest.mark.parametrize(
    "array",
    [np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f8")), X.astype(int)],
    ids=["fortran", "big-endian", "both-and-float64", "int64"],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_ordinary_arrays(tmp_path, array, save):
    folder = tmp_path / "é, and spaces"
    model = doubler(folder)
    save(folder / "in.npz", x=array)
    flags = [f"--inputs={folder}/in.npz", f"--outputs={folder}/out.npz", REFERENCE]
    tool("mil-run", f"{model}/", *flags)
    np.testing.assert_array_equal(np.load(folder / "out.npz")["y"], 2 * X, strict=True)


@pytest.mark.long
def test_archives_over_4_gb(tmp_path):
    big = np.zeros(2**30 + 2**20, np.float32)
    big[-1] = 7
    p = Program()
    p.state("big", Type("fp32", big.shape))
    p.output(p.op("relu", X, name="y", x=p.input("x", X)))
    outputs = run(p.save(tmp_path / "m.mlmodelc"), {"big": big, "x": X}, engine="reference")
    assert outputs["big"].shape == big.shape and outputs["big"][-1] == 7
    np.testing.assert_array_equal(outputs["y"], X)


def test_one_array_replaces_that_of_the_archive(tmp_path):
    np.save(tmp_path / "x.npy", X + 1)
    flags = ["--input", f"x={tmp_path / 'x.npy'}"]
    outputs = run(doubler(tmp_path), {"x": X}, *flags, engine="reference")
    np.testing.assert_array_equal(outputs["y"], 2 * X + 2)


def test_a_scalar_may_have_rank_one(tmp_path, engine):
    assert run(doubler(tmp_path, np.int32(0)), {"x": [21]}, engine=engine)["y"] == 42


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": [1, 2, 3]}, "input 'x' has shape [3]; expected [2]"),
        ({"x": [1, 2**31]}, "input 'x' holds 2147483648 at element 1, which does not fit int32"),
        ({"x": np.uint64([1, 2**64 - 1])}, "at element 1, which does not fit int32"),
        ({"x": [np.nan, 1]}, "holds nan at element 0"),
        ({"x": [0.5, 1]}, "holds 0.5 at element 0"),
        ({"x": ["a", "b"]}, "input 'x' holds string values; expected int32"),
        ({}, "input 'x' is missing; the model's inputs are:\n  x: tensor<int32, [2]>"),
        ({"z": [1, 2]}, "'z' is not an input, and 'x' is missing; the model's inputs are:\n  x:"),
    ],
)
def test_bad_inputs(tmp_path, arrays, message):
    assert message in refusal(doubler(tmp_path, np.int32([0, 0])), arrays)


def test_an_integer_must_fit_a_float_input(tmp_path):
    message = refusal(doubler(tmp_path, np.float16([0, 0])), {"x": [1, 70000]})
    assert "holds 70000 at element 1, which does not fit fp16" in message


def test_a_misspelt_state_is_not_taken_for_zeros(tmp_path):
    message = refusal(accumulator(tmp_path), {"x": [1, 2], "totals": [1, 2]})
    assert "'totals' is not an input, and 'total' is missing" in message
    assert "total: tensor<fp16, [2]> (state)" in message


def test_damaged_archives(tmp_path):
    model, path = doubler(tmp_path), tmp_path / "in.npz"
    np.savez(path, x=X)
    path.write_bytes(path.read_bytes()[:-30])
    assert "cut short" in tool("mil-run", model, f"--inputs={path}", status=1).stderr
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", "version https://git-lfs")
    message = tool("mil-run", model, f"--inputs={path}", status=1).stderr
    assert "in.npz': array 'x': not an .npy array" in message


@pytest.mark.parametrize("flag", ["--inputs={}.npz", "--input=x={}.npy", "--input=x={}.png"])
def test_a_git_lfs_pointer_is_named(tmp_path, flag):
    (tmp_path / f"x{flag[-4:]}").write_text("version https://git-lfs.github.com/spec/v1\n")
    done = tool("mil-run", doubler(tmp_path), flag.format(tmp_path / "x"), status=1)
    assert "found a Git LFS pointer" in done.stderr


def test_arrays_that_share_their_bytes_are_not_multiplied(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(1000))
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.write(tmp_path / "x.npy", "x.npy")
        archive.filelist.append(copy.copy(archive.filelist[0]))
        archive.filelist[1].filename = "y.npy"
    done = tool("mil-run", doubler(tmp_path), f"--inputs={tmp_path / 'in.npz'}", status=1)
    assert "array 'y' overlaps another" in done.stderr


def test_strings_and_pictures_count_against_the_limit(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(2000, "S1"))
    Image.new("1", (100, 100)).save(tmp_path / "x.png")
    for name in ("x.npy", "x.png"):
        flags = [f"--input=x={tmp_path / name}", "--max-allocation=10K"]
        message = tool("mil-run", doubler(tmp_path), *flags, status=1).stderr
        assert f"{name}': the" in message and "--max-allocation raises it" in message


def flexible(kind, value_type, entries):
    shapes = "dict<string, tensor<int32, [?]>>"
    return (
        f"FlexibleShapeInformation = tuple<tuple<string, {shapes}>, "
        f"tuple<string, dict<string, {value_type}>>>"
        f'((("DefaultShapes", {{{{"x", [2]}}}}), ("{kind}", {entries})))'
    )


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        (
            flexible("RangeDims", "list<tensor<int32, [2]>, ?>", '{{"x", [[2, 5]]}}'),
            "2 to 5 on axis 0",
        ),
        (
            flexible(
                "EnumeratedShapes",
                "dict<string, tensor<int32, [?]>>",
                '{{"a", {{"x", [2]}}}, {"b", {{"x", [5]}}}}',
            ),
            "one of [2], [5]",
        ),
    ],
    ids=["range", "enumerated"],
)
def test_flexible_shapes(tmp_path, attribute, expected):
    model = doubler(tmp_path, Type("fp32", (None,)), attributes=attribute)
    assert run(model, {"x": np.ones(5)}, engine="reference")["y"].tolist() == [2] * 5
    assert run(model, {}, "--random-inputs", engine="reference")["y"].shape == (2,)
    for size in (1, 6):
        assert f"has shape [{size}]; expected {expected}" in refusal(model, {"x": np.ones(size)})


def test_state_starts_as_zeros_or_as_given(tmp_path, engine):
    model = accumulator(tmp_path)
    assert run(model, {"x": [1, 2]}, engine=engine)["total"].tolist() == [1, 2]
    assert run(model, {"x": [1, 2], "total": [10, 20]}, engine=engine)["total"].tolist() == [11, 22]


@pytest.mark.parametrize(("state", "expected"), [({}, [1, 2]), ({"total": [5, 5]}, [6, 7])])
def test_each_timed_call_starts_from_the_same_state(tmp_path, engine, state, expected):
    flags = ["--benchmark=3", f"--report={tmp_path / 'r.json'}"]
    outputs = run(accumulator(tmp_path), {"x": [1, 2], **state}, *flags, engine=engine)
    assert outputs["y"].tolist() == outputs["total"].tolist() == expected
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["compile_ms"] > 0 and report["median_ms"] >= report["min_ms"] > 0


def test_parts_chain_values_and_states_by_name(tmp_path, engine):
    first, second = accumulator(tmp_path), accumulator(tmp_path, source="y", result="z")
    outputs = run(first, {"x": [1, 2], "total": [10, 20]}, second, engine=engine)
    assert {name: value.tolist() for name, value in outputs.items()} == {
        "y": [11, 22],
        "z": [22, 44],
        "total": [22, 44],
    }


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    model = doubler(tmp_path)

    def written(seed):
        path = tmp_path / "out.npz"
        tool("mil-run", model, "--random-inputs", f"--seed={seed}", f"--outputs={path}", REFERENCE)
        return path.read_bytes()

    assert written(1) == written(1) != written(2)


def test_random_weights_stand_in_for_an_absent_file(tmp_path, engine):
    p = Program()
    weight = p.const(np.zeros((16, 3), np.float32), blob=True)
    p.output(p.op("linear", Type("fp32", (2, 16)), name="y", x=p.input("x", X), weight=weight))
    model = p.save(tmp_path / "m.mlmodelc")
    assert not run(model, p.inputs, "--random-weights", engine=engine)["y"].any()
    (model / "weights" / "weight.bin").unlink()
    assert (
        "weight.bin"
        in tool("mil-run", model, "--random-inputs", f"--engine={engine}", status=1).stderr
    )
    y = run(model, p.inputs, "--random-weights", engine=engine)["y"]
    assert np.isfinite(y).all() and y.any()


def test_summary(tmp_path):
    x = np.float32([[1, 2, 3, 4, 5], [0, 0, 0, np.inf, np.nan]])
    np.save(tmp_path / "x.npy", x)
    done = tool("mil-run", doubler(tmp_path, x), f"--input=x={tmp_path / 'x.npy'}", REFERENCE)
    assert done.stdout == "y: tensor<fp32, [2, 5]> min 0, max 10, mean 3.75, 1 NaN, 1 infinite\n"


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("neg", {"neg"}), ("*e*", {"neg", "clipped"}), ("c.*d", {"clipped"}), ("k,neg", {"k", "neg"})],
)
def test_dump(tmp_path, engine, pattern, names):
    p = Program()
    neg = p.op("sub", X, name="neg", x=p.const(2.0, "k"), y=p.input("x", X))
    p.output(p.op("sqrt", X, name="y", x=p.op("relu", X, name="clipped", x=neg)))
    model = p.save(tmp_path / "m.mlmodelc")
    outputs = run(model, p.inputs, f"--dump={pattern}", engine=engine)
    clipped = np.maximum(2 - X, 0)
    expected = {"k": 2, "neg": 2 - X, "clipped": clipped, "y": np.sqrt(clipped)}
    assert set(outputs) == names | {"y"}
    for name, value in outputs.items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-6)


def test_a_dumped_value_is_not_an_input_of_a_later_model(tmp_path):
    p = Program()
    inner = p.op("square", X, name="x", x=p.input("first", X))
    p.output(p.op("abs", X, name="last", x=inner))
    inputs = {"first": X + 1, "x": X}
    first = p.save(tmp_path / "m.mlmodelc")
    outputs = run(first, inputs, doubler(tmp_path), "--dump=x", engine="reference")
    np.testing.assert_array_equal(outputs["x"], (X + 1) ** 2)
    np.testing.assert_array_equal(outputs["y"], 2 * X)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--function=other", "there is no function 'other'; expected one of main"),
        ("--dump=nothing", "no inner value matches 'nothing'"),
        ("--input=x", "--input is 'x'; expected NAME=FILE"),
        ("--benchmark=0", "expected at least 1 call"),
        ("--outputs=.", "cannot write '.': it is not a regular file"),
    ],
)
def test_bad_flags(tmp_path, flag, message):
    assert message in refusal(doubler(tmp_path), {"x": X}, flag)
