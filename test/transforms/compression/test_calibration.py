"""--mil-palettize and --mil-quantize with `inputs`, judged on inputs that they have not seen."""

import numpy as np
import pytest

from support import Program, Type, optimize, relative_error, run, tool
from support.calibration import Network, correlated, noise, save_samples
from support.models import op_counts, save_functions, statistics

PALETTE = "--mil-palettize=bits=4 min-size=0"


def outputs(model, inputs, *flags):
    return run(model, inputs, *flags, engine="reference")["y"]


def errors(folder, model, sample, flag=PALETTE, count=6, expected=None):
    """Without calibration and with it."""
    samples = save_samples(folder / "samples", map(sample, range(count)))
    plain = optimize(model, folder / "plain.mlmodelc", flag)
    calibrated = optimize(model, folder / "calibrated.mlmodelc", f"{flag} inputs={samples}")
    unseen = sample(99)
    expected = outputs(model, unseen) if expected is None else expected
    return [relative_error(outputs(m, unseen), expected) for m in (plain, calibrated)]


@pytest.mark.parametrize(
    ("opset", "flag"),
    [
        ("ios16", "--mil-palettize=bits=4"),
        ("ios18", "--mil-palettize=bits=3 group-size=16"),
        ("ios18", "--mil-palettize=bits=4 channel-scales=true"),
        ("ios16", "--mil-quantize=bits=8 symmetric=false"),
        ("ios18", "--mil-quantize=bits=4 block-size=32"),
        ("ios18", "--mil-quantize=bits=4 symmetric=false"),
    ],
)
def test_each_form_gains_and_is_ordinary(tmp_path, opset, flag):
    import coremltools as ct

    network = Network(opset)
    model, _ = network.save(tmp_path)
    x = network.sample(99)["x"]
    plain, calibrated = errors(tmp_path, model, network.sample, flag, 6, network.expected(x))
    assert calibrated < 0.5 * plain
    sizes = [
        statistics(tmp_path / f"{n}.mlmodelc")["weight_bytes"] for n in ("plain", "calibrated")
    ]
    assert sizes[0] == sizes[1]

    result = tmp_path / "calibrated.mlmodelc"
    package = optimize(result, tmp_path / "out.mlpackage", "--mil-verify-coreml")
    theirs = ct.optimize.coreml.decompress_weights(
        ct.models.MLModel(str(package), skip_model_load=True)
    )
    theirs.save(str(tmp_path / "theirs.mlpackage"))
    assert not any("constexpr" in op for op in op_counts(tmp_path / "theirs.mlpackage"))
    assert np.array_equal(
        outputs(tmp_path / "theirs.mlpackage", {"x": x}), outputs(result, {"x": x})
    )


def batches(seed, shape, axis):
    """Each matrix of the batch has directions of its own."""
    return np.stack([correlated(seed + 7 * i, shape[1:], axis, i) for i in range(shape[0])])


@pytest.mark.parametrize(
    ("side", "weight", "data", "flags"),
    [
        ("y", (64, 40), (100, 64), (False, False)),
        ("y", (40, 64), (64, 100), (True, True)),
        ("x", (40, 64), (64, 100), (False, False)),
        ("x", (64, 40), (100, 64), (True, True)),
        ("y", (3, 64, 40), (3, 100, 64), (False, False)),
        ("x", (3, 40, 64), (3, 64, 100), (False, False)),
    ],
)
def test_matmul_by_a_weight(tmp_path, side, weight, data, flags):
    def sample(seed):
        axis = data.index(64) - len(data)
        return {"x": (correlated if len(data) == 2 else batches)(seed, data, axis)}

    def product(x):
        pair = (w, x) if side == "x" else (x, w)
        left, right = (m.swapaxes(-1, -2) if f else m for m, f in zip(pair, flags, strict=True))
        return left @ right

    w, p = noise(1, *weight), Program()
    operands = [p.input("x", sample(0)["x"]), p.const(w, "w", blob=True)]
    left, right = operands[::-1] if side == "x" else operands
    y = product(sample(99)["x"])
    p.output(
        p.op("matmul", y, name="y", x=left, y=right, transpose_x=flags[0], transpose_y=flags[1])
    )
    plain, calibrated = errors(tmp_path, p.save(tmp_path / "m.mlmodelc"), sample, expected=y)
    assert calibrated < 0.5 * plain


@pytest.mark.parametrize(
    ("weight", "result", "window"),
    [
        ((24, 16, 3, 2), (7, 17), {"strides": [2, 1]}),
        ((24, 4, 3, 3), (8, 9), {"groups": 4, "strides": [2, 2], "pad_type": "same"}),
        ((16, 1, 5, 5), (12, 14), {"groups": 16}),
        ((24, 16, 3), (17,), {"dilations": [2], "pad_type": "custom", "pad": [3, 0]}),
    ],
)
def test_convolutions(tmp_path, weight, result, window):
    def sample(seed):
        """Smooth along the width alone, so that the order of the taps matters."""
        shape = (4, 16, 16, 18) if len(weight) == 4 else (16, 16, 18)
        rows = correlated(seed, shape[:-1], axis=1)[..., None]
        return {"x": rows + 0.02 * noise(seed, *shape)}

    p = Program()
    x = p.input("x", sample(0)["x"])
    like = Type("fp32", (len(p.inputs["x"]), weight[0], *result))
    p.output(
        p.op("conv", like, name="y", x=x, weight=p.const(noise(1, *weight), blob=True), **window)
    )
    plain, calibrated = errors(tmp_path, p.save(tmp_path / "m.mlmodelc"), sample)
    assert calibrated < 0.6 * plain


def test_an_embedding_serves_the_rows_that_are_looked_up(tmp_path):
    table = noise(0, 400, 32)
    table[:20] *= 0.1

    def sample(seed):
        return {"ids": np.random.default_rng(seed).integers(0, 20, 50, np.int32)}

    p = Program()
    ids = p.input("ids", sample(0)["ids"])
    p.output(p.op("gather", table[:50], name="y", x=p.const(table, blob=True), indices=ids))
    model = p.save(tmp_path / "m.mlmodelc")
    plain, calibrated = errors(tmp_path, model, sample, expected=table[sample(99)["ids"]])
    assert calibrated < 0.7 * plain


def test_a_tied_weight_is_read_through_a_transpose(tmp_path):
    table, p = noise(0, 80, 64), Program()

    def sample(seed):
        return {"ids": np.arange(80, dtype=np.int32), "x": correlated(seed, (80, 64))}

    ids, x = (p.input(name, value) for name, value in sample(0).items())
    tied = p.const(table, "tied", blob=True)
    rows = p.op("mul", x, x=p.op("gather", x, x=tied, indices=ids), y=0.01)
    turned = p.op("transpose", table.T, x=tied, perm=[1, 0])
    p.output(p.op("matmul", table @ table.T, name="y", x=p.op("add", x, x=rows, y=x), y=turned))
    expected = (0.01 * table + sample(99)["x"]) @ table.T
    plain, calibrated = errors(tmp_path, p.save(tmp_path / "m.mlmodelc"), sample, expected=expected)
    assert calibrated < 0.5 * plain
    assert op_counts(tmp_path / "calibrated.mlmodelc")["constexpr_lut_to_dense"] == 1


def test_a_shared_weight_learns_from_each_function(tmp_path):
    w, functions = noise(0, 48, 64), []
    for name, rows in (("main", 100), ("other", 90)):
        p = Program(function=name)
        x = p.input("x", Type("fp32", (rows, 64)))
        p.output(
            p.op("linear", Type("fp32", (rows, 48)), name="y", x=x, weight=p.const(w, "w", True))
        )
        functions.append(p)

    def sample(seed):
        return {"x": correlated(seed, (100 - 10 * (seed % 2), 64), kind=seed % 2)}

    model = save_functions(tmp_path / "m.mlmodelc", *functions)
    samples = save_samples(tmp_path / "samples", map(sample, range(8)))
    plain = optimize(model, tmp_path / "plain.mlmodelc", PALETTE)
    both = optimize(model, tmp_path / "both.mlmodelc", f"{PALETTE} inputs={samples}")
    assert statistics(both)["weight_bytes"] == statistics(plain)["weight_bytes"]
    for seed, name in ((98, "main"), (99, "other")):
        x = sample(seed)
        before, after = (
            relative_error(outputs(m, x, f"--function={name}"), x["x"] @ w.T) for m in (plain, both)
        )
        assert after < 0.6 * before


def test_state_is_given_and_carried_between_layers(tmp_path):
    """The second product sees half of what the sample put in the cache, and half of the first's."""
    first, second = np.float16(noise(0, 32, 64) / 8), np.float16(noise(1, 48, 64))

    def sample(seed):
        x, cache = (np.float16(correlated(seed + 50 * k, (100, 64), kind=k)) for k in (0, 1))
        return {"x": x, "cache": cache}

    p = Program()
    x, cache = p.input("x", sample(0)["x"]), p.state("cache", sample(0)["cache"])
    old = p.op("read_state", x, input=cache)
    keys = p.op("linear", Type("fp16", (100, 32)), x=x, weight=p.const(first, blob=True))
    new = p.op("slice_update", x, x=old, update=keys, begin=[0, 0], end=[100, 32])
    p.ops("write_state", [], input=cache, data=new)
    seen = p.op("read_state", x, input=cache)
    like = Type("fp16", (100, 48))
    p.output(p.op("linear", like, name="y", x=seen, weight=p.const(second, blob=True)))
    unseen = {name: np.float64(value) for name, value in sample(99).items()}
    expected = np.hstack([unseen["x"] @ first.T, unseen["cache"][:, 32:]]) @ second.T
    plain, calibrated = errors(tmp_path, p.save(tmp_path / "m.mlmodelc"), sample, expected=expected)
    assert calibrated < 0.5 * plain


def test_a_layer_makes_up_for_its_predecessor(tmp_path):
    """One bit ruins the first layer. A fine second one can undo most of that."""
    first, second, p = noise(0, 96, 16), noise(1, 32, 96), Program()
    x = p.input("x", noise(0, 200, 16))
    hidden = p.op("linear", Type("fp32", (200, 96)), x=x, weight=p.const(first, "first", True))
    like = Type("fp32", (200, 32))
    p.output(p.op("linear", like, name="y", x=hidden, weight=p.const(second, "second", True)))
    samples = save_samples(tmp_path / "samples", ({"x": noise(i, 200, 16)} for i in range(2, 10)))
    (recipe := tmp_path / "recipe.json").write_text(
        '{"weights": [{"name": "first", "form": "palette", "bits": 1},'
        ' {"name": "second", "form": "integer", "bits": 8}]}'
    )
    model, unseen = p.save(tmp_path / "m.mlmodelc"), noise(99, 200, 16)
    alone, together = (
        relative_error(
            outputs(optimize(model, tmp_path / "out.mlmodelc", flag), {"x": unseen}),
            unseen @ first.T @ second.T,
        )
        for flag in (f"--mil-compress=recipe={recipe}{s}" for s in ("", f" inputs={samples}"))
    )
    assert alone > 0.4 and together < 0.1 * alone


def test_a_weight_in_a_branch_is_compressed_with_a_warning(tmp_path):
    w, p = noise(0, 64, 64), Program()
    x, flag = p.input("x", noise(0, 4, 64)), p.input("flag", np.int32([1]))
    taken = p.block([], lambda: [p.op("linear", x, x=x, weight=p.const(w, "inner", True))])
    other = p.block([], lambda: [p.op("relu", x, x=x)])
    pred = p.op("cast", Type("bool"), x=p.op("squeeze", Type("int32"), x=flag), dtype="bool")
    p.output(*p.ops("cond", [x], names=["y"], blocks=[taken, other], pred=pred))
    samples, out = save_samples(tmp_path / "samples", [p.inputs]), tmp_path / "out.mlmodelc"
    done = tool(
        "mil-opt", p.save(tmp_path / "m.mlmodelc"), f"{PALETTE} inputs={samples}", "-o", out
    )
    assert "such as 'inner', could not be calibrated" in done.stderr
    assert 0 < relative_error(outputs(out, p.inputs), p.inputs["x"] @ w.T) < 0.12


def test_too_few_samples_are_named_and_do_no_harm(tmp_path):
    network = Network()
    model, samples = network.save(tmp_path)
    out = tmp_path / "out.mlmodelc"
    done = tool("mil-opt", model, f"{PALETTE} inputs={samples / '00.npz'}", "-o", out)
    assert "'head' has 128 inputs but saw only 96 vectors of them; 2 times" in done.stderr
    x = network.sample(99)
    assert relative_error(outputs(out, x), network.expected(x["x"])) < 0.1


def test_inputs_of_zeros_leave_plain_rounding(tmp_path):
    network = Network()
    model, _ = network.save(tmp_path)
    zeros = save_samples(tmp_path / "zeros", [{"x": np.zeros((96, 64), np.float32)}] * 2)
    x = network.sample(99)
    plain, blind = (
        relative_error(
            outputs(optimize(model, tmp_path / "o.mlmodelc", f), x), network.expected(x["x"])
        )
        for f in (PALETTE, f"{PALETTE} inputs={zeros}")
    )
    assert blind == pytest.approx(plain, rel=0.1)


@pytest.mark.parametrize(
    "flag", [PALETTE, "--mil-compress=max-error=0.1", "--mil-quantize-activations=symmetric=true"]
)
def test_a_sample_that_gives_nan_is_named(tmp_path, flag):
    model, samples = Network().save(tmp_path)
    np.savez(samples / "03.npz", x=np.full((96, 64), np.nan, np.float32))
    out = tmp_path / "out.mlmodelc"
    message = tool("mil-opt", model, f"{flag} inputs={samples}", "-o", out, status=1).stderr
    assert "03.npz" in message and "NaN" in message and not out.exists()


def test_no_room_for_the_samples_is_an_error(tmp_path, monkeypatch):
    model, samples = Network().save(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    assert "$TMPDIR" in tool("mil-opt", model, f"{PALETTE} inputs={samples}", status=1).stderr
