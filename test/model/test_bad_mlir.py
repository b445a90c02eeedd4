"""MLIR that no program of MIL could have given gets a located error from every tool."""

import re

import pytest

from support import tool

RELU = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = mil.relu(x = %x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""


def aliases(first, template, count):
    """Aliases of which each is made of the one before, and the name of the last."""
    sigil = "!" if template.startswith("tuple") else "#"
    lines = [f"{sigil}a{i + 1} =\n{template.format(f'{sigil}a{i}')}\n" for i in range(count)]
    return f"{sigil}a0 = {first}\n{''.join(lines)}"


def with_attributes(text):
    return RELU.replace("> {", f"> attributes {{{text}}} {{")


def constants(*types):
    lines = [f"%c{i} = mil.const dense<0> : tensor<{t}xi32>\n" for i, t in enumerate(types)]
    return RELU.replace("  return", "".join(lines) + "return")


CASES = {
    "attribute-bomb": (
        aliases("1", "[{0}, {0}]", 60) + with_attributes("a = #a60"),
        "the aliases stand for more",
    ),
    "type-bomb": (
        aliases("f32", "tuple<{0}, {0}>", 60) + RELU.replace("%0 : tensor<2xf32>", "%0 : !a60"),
        "the aliases stand for more",
    ),
    "location-used-early": (
        RELU.replace("  return", "%c:1 = mil.const dense<0> : tensor<i32> loc(#a14)\n" * 500)
        + aliases("loc(unknown)", "loc(callsite({0} at {0}))", 14),
        "the aliases stand for more",
    ),
    "alias-chain": (aliases("1", "[{0}]", 1000) + RELU, "--max-nesting"),
    "comparisons-that-look-like-brackets": (
        with_attributes("a = " + "[affine_set<(d) : (d >= 0, d >= 0)>, " * 1000),
        "--max-nesting",
    ),
    "splat": (constants("100000000000"), "--max-allocation"),
    "many-splats": (constants(*["1000000000"] * 10), "--max-allocation"),
    "overflow": (RELU.replace("2x", "4294967296x4294967296x"), "overflows"),
    "rank": (RELU.replace("2x", "1x" * 100), "the rank 100"),
    "unranked": (RELU.replace("2x", "*x"), "MIL has no type tensor<*xf32>"),
    "element": (RELU.replace("f32", "i7"), "MIL has no type tensor<2xi7>"),
    "list": (RELU.replace("%x:", "%l: !mil.list<tensor<f32>, -5>, %x:"), "MIL has no type"),
    "sparse": (
        constants("2").replace("dense<0>", "sparse<[[0]], [1]>"),
        "MIL has no value like sparse",
    ),
    "external": ("func.func private @main(tensor<f32>) -> tensor<f32>", "is not one block"),
    "two-blocks": (RELU.replace("}", "^b: return %x : tensor<2xf32> }"), "is not one block"),
    "yield": (RELU.replace("return", "mil.yield"), "expected 'return'"),
    "loose-op": ("%c = mil.const dense<0> : tensor<i32>" + RELU, "outside any function"),
    "inner-module": (RELU.replace("return", "builtin.module {} return"), "inside a function"),
    "same-inputs": (
        RELU.replace("%x:", '%y: tensor<f32> {mil.name = "input1"}, %x:'),
        "two inputs are named 'input1'",
    ),
    "same-outputs": (
        """func.func @main(%x: tensor<f32>, %y: tensor<f32>)
            -> (tensor<f32> {mil.name = "z"}, tensor<f32> {mil.name = "z"}) {
          return %x, %y : tensor<f32>, tensor<f32>
        }""",
        "two outputs are named 'z'",
    ),
    "opset": (with_attributes("mil.opset = 15"), "'mil.opset' is not a string"),
    "attributes": (with_attributes("mil.attributes = [1]"), "is not a dictionary"),
    "name": (RELU.replace("f32>)", "f32> {mil.name = 1})", 1), "'mil.name' is not a string"),
}


@pytest.mark.parametrize("case", CASES)
def test_refusals(tmp_path, case):
    text, words = CASES[case]
    (tmp_path / "m.mlir").write_text(text)
    for name, flag in (("mil-opt", "--mil-optimize"), ("mil-run", "--random-inputs")):
        message = tool(name, tmp_path / "m.mlir", flag, status=1, timeout=60).stderr
        assert re.match(rf".*m.mlir:\d+:\d+: error: .*{re.escape(words)}", message)


def test_bytecode_is_refused(tmp_path):
    (tmp_path / "m.mlir").write_bytes(b"ML\xefR\x0dMLIR22")
    assert "bytecode" in tool("mil-opt", tmp_path / "m.mlir", status=1).stderr


def test_the_aliases_that_mlir_prints_are_read(tmp_path):
    (tmp_path / "m.mlir").write_text(RELU)
    for flags in ([], ["--convert-mil-to-linalg"]):
        text = tool("mil-opt", tmp_path / "m.mlir", "--mlir-print-debuginfo", *flags).stdout
        assert "#loc1 = " in text
        (tmp_path / "again.mlir").write_text(text)
        tool("mil-opt", tmp_path / "again.mlir")
