"""Reuses the one-op functions of the lit tests to probe each op's type rule."""

import math
import random
import re
from pathlib import Path

from support.tools import tool

OPS = Path(__file__).parent / "ops"
# One op, with its CHECK line before it.
FUNCTION = re.compile(r"(    func \w+<.*\n) *// CHECK.*\n +(.*?)( = .*\n +} -> .*\n)")
FUNCTIONS = [
    match for path in sorted(OPS.glob("*.mil")) for match in FUNCTION.findall(path.read_text())
]
TYPE = re.compile(r"(\w+(?:<.*?>)?) out\d*")
EXTREMES = [0, 1, 2, 3, 5, 7, 65536, 2**31 - 1]


def verify(tmp_path, functions):
    """Runs the verifier, which reports the first error of each function."""
    numbered = [
        re.sub(r"func \w+", f"func f{index}", text, count=1) for index, text in enumerate(functions)
    ]
    path = tmp_path / "model.mil"
    path.write_text("program(1.3) {\n" + "".join(numbered) + "}\n")
    return tool("mil-opt", path, status=1).stderr


def test_rules_infer_every_declared_extent(tmp_path):
    """The verifier would accept a rule that knew nothing, so make it say what it infers."""
    functions, expected = [], []
    for head, results, rest in FUNCTIONS:
        for result in TYPE.finditer(results):
            # `squeeze` reads the declared rank, so only the element type is made wrong.
            wrong = (
                re.sub(r"\w+(?=, \[)|^\w+$", "uint64", result[1])
                if "dict" not in result[1]
                else "uint64"
            )
            functions.append(
                head + results[: result.start(1)] + wrong + results[result.end(1) :] + rest
            )
            expected.append(result[1])
    errors = re.findall(
        r":(\d+):\d+: error: .*; expected (.*) from its arguments", verify(tmp_path, functions)
    )
    assert len(expected) > 150
    assert [inferred for _, inferred in sorted(errors, key=lambda error: int(error[0]))] == expected


def mutate(text, rng):
    """Changes some shapes and integer parameters, keeping the text well formed."""

    def shape(match):
        choices = [*map(str, EXTREMES), "?"] if match[3] == " " else ["0", "1", "2", "3", "4", "6"]
        extents = match[2].split(", ")
        roll = rng.random()
        if roll < 0.15:
            extents = [rng.choice(choices) for _ in range(rng.randrange(6))]
        elif roll < 0.4:
            extents[rng.randrange(len(extents))] = rng.choice(choices)
        # The parser would refuse the whole file.
        if math.prod(max(int(extent), 1) for extent in extents if extent != "?") > 2**48:
            return match[0]
        return f"tensor<{match[1]}, [{', '.join(extents)}]>{match[3]}"

    def number(value):
        return rng.choice(EXTREMES) * rng.choice([1, -1]) if rng.random() < 0.3 else value

    def vector(match):
        values = [number(value) for value in map(int, match[1].split(", "))]
        if rng.random() < 0.1:
            values = [number(1) for _ in range(rng.randrange(1, 6))]
        return f"tensor<int32, [{len(values)}]>({values})"

    text = re.sub(r"tensor<(\w+), \[([\d?, ]+)\]>( (?!out)|\(BLOBFILE)", shape, text)
    text = re.sub(r"\bint32\((-?\d+)\)", lambda match: f"int32({number(match[1])})", text)
    return re.sub(r"tensor<int32, \[\d+\]>\(\[([-\d, ]+)\]\)", vector, text)


def test_rules_answer_any_operands_with_a_type_or_an_error(tmp_path):
    rng = random.Random(0)
    functions = [mutate("".join(function), rng) for function in FUNCTIONS for _ in range(30)]
    # A syntax error would have stopped before the verifier, with one message.
    assert verify(tmp_path, functions).count("; expected ") > len(functions) / 10
