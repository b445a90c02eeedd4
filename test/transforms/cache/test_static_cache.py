"""--mil-static-cache, against NumPy's logits for the whole text."""

import re

import numpy as np
import pytest

from support import Program, Type, optimize, relative_error, run, tool
from support.containers import WEIGHTS_ITEM, blobs, read_spec
from support.decoder import CAPACITY, DEPTH, HEADS, Decoder, half

TEXT = [int(token) for token in np.random.default_rng(1).integers(0, 50, CAPACITY)]
FLAG = "--mil-static-cache=tokens=1,7"


def feed(model, counts, engine):
    """The logits of the text's tokens, given in calls of these many."""
    # What lies past the position must not matter.
    states = {name: np.full((2, 1, HEADS, CAPACITY, DEPTH), 9, "f2") for name in ("keys", "values")}
    logits, position = [], 0
    for count in counts:
        inputs = {
            "input_ids": np.int32([TEXT[position : position + count]]),
            "position": np.int32([position]),
            "mask": np.triu(np.full((1, 1, count, CAPACITY), -np.inf, "f2"), position + 1),
        }
        states = run(model, inputs | states, f"--function=tokens_{count}", engine=engine)
        logits.append(states.pop("logits")[0])
        position += count
    return np.concatenate(logits)


@pytest.mark.parametrize("before", [[], ["--mil-optimize"]])
@pytest.mark.parametrize("options", [("matmul", "range"), ("fused", "slice")])
def test_functions_take_turns_on_one_cache(tmp_path, options, before, engine):
    decoder = Decoder(*options)
    source = decoder.program().save(tmp_path / "m.mlmodelc")
    static = optimize(source, tmp_path / "static.mlmodelc", *before, FLAG)
    text = (static / "model.mil").read_text()
    assert "?" not in text
    assert " shape(" not in text
    logits = feed(static, [7, 1, 7, 7, 1, 1, 7, 1], engine)
    assert relative_error(logits, decoder.logits(TEXT)) < 5e-3


def test_the_package_describes_the_functions_and_shares_the_weights(tmp_path):
    source = optimize(Decoder().program().save(tmp_path / "m.mlmodelc"), tmp_path / "m.mlpackage")
    static = optimize(source, tmp_path / "static.mlpackage", FLAG, "--mil-verify-coreml")
    description = read_spec(static).description
    assert description.defaultFunctionName == "tokens_1"
    for function, count in zip(description.functions, (1, 7), strict=True):
        assert function.name == f"tokens_{count}"
        assert [state.name for state in function.state] == ["keys", "values"]
        assert {i.name: list(i.type.multiArrayType.shape) for i in function.input} == {
            "input_ids": [1, count],
            "mask": [1, 1, count, CAPACITY],
            "position": [1],
        }
    before, after = (blobs(m / WEIGHTS_ITEM / "weight.bin") for m in (source, static))
    assert sorted(after) == sorted(before)


def test_one_call_may_fill_the_cache(tmp_path):
    source = Decoder().program().save(tmp_path / "m.mlmodelc")
    static = optimize(source, tmp_path / "o.mlmodelc", f"--mil-static-cache=tokens={CAPACITY}")
    assert relative_error(feed(static, [CAPACITY], "reference"), Decoder().logits(TEXT)) < 5e-3


def test_a_count_that_is_used_as_a_number_stays_true(tmp_path):
    decoder = Decoder()
    p = decoder.program()
    third = p.op("floor_div", Type("int32"), x=decoder.end, y=3)
    p.output(p.op("expand_dims", Type("int32", [1]), name="third", x=third, axes=[0]))
    static = optimize(p.save(tmp_path / "m.mlmodelc"), tmp_path / "o.mlmodelc", FLAG)
    inputs = {"input_ids": [[1] * 7], "position": [5], "mask": np.zeros((1, 1, 7, CAPACITY))}
    assert run(static, inputs, "--function=tokens_7", engine="reference")["third"] == [4]


def summed():
    decoder = Decoder()
    p = decoder.program()
    p.output(p.op("reduce_mean", half(1, 1, None), name="mean", x=decoder.mask, axes=[3]))
    return p


def growing():
    decoder = Decoder()
    p = decoder.program()
    p.output(p.op("relu", decoder.mask, x=decoder.mask))
    return p


def stateless():
    p = Program()
    p.output(p.op("relu", half(None), x=p.input("x", half(None))))
    return p


@pytest.mark.parametrize(
    ("build", "flag", "message"),
    [
        (Decoder("unmasked").program, FLAG, "softmax '.*no mask reaches it"),
        (summed, FLAG, "reduce_mean 'mean'.*would mix in the cache's unused tokens"),
        (growing, FLAG, "an output's shape depends on the number of cached tokens"),
        (stateless, FLAG, "found no state that is written at a position"),
        (Decoder().program, "--mil-static-cache=tokens=33", "expected 1 to 32"),
        (Decoder().program, "--mil-static-cache=tokens=0", "expected 1 to 32"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(tmp_path, build, flag, message):
    source, output = build().save(tmp_path / "m.mlmodelc"), tmp_path / "o.mlmodelc"
    errors = tool("mil-opt", source, flag, "-o", output, status=1).stderr
    assert re.search(rf"model.mil:\d+.*{message}", errors)
    assert not output.exists()


def test_the_lint_names_this_pass_and_fixing_shapes_warns(tmp_path):
    source = Decoder().program().save(tmp_path / "m.mlmodelc")
    report = tool("mil-opt", source, "--mil-lint-ane").stdout
    assert "fix: --mil-static-cache" in report
    assert ": --mil-fix-shapes" not in report
    warning = tool("mil-opt", source, "--mil-fix-shapes", "-o", tmp_path / "o.mlmodelc").stderr
    assert len(re.findall("warning: .*--mil-static-cache", warning)) == 1

    static = optimize(source, tmp_path / "static.mlmodelc", FLAG)
    tool("mil-opt", static, "--mil-lint-ane=rules=cache,dynamic fail-on=cache,dynamic")
    assert "static-cache" not in tool("mil-opt", static, "--mil-fix-shapes", "-o", static).stderr
