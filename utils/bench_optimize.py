#!/usr/bin/env python3
"""Times reading, optimising and printing a model.mil, and then one with more ops.

The larger program repeats each function's body inside that function, under new names and on
inputs of its own, so that no copy can be merged with another.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FUNCTION = re.compile(
    r"(?P<head>func \w+<\w+>)\((?P<inputs>.*?)\)(?P<attributes> \[.*?\])? \{\n"
    r"(?P<body>.*?)^ {8}\} -> \((?P<outputs>[^)]*)\);",
    re.DOTALL | re.MULTILINE,
)
# A value's name follows its type, or stands as an argument.
NAME = re.compile(r'"[^"]*"|(?<![\w.+-])[A-Za-z_]\w*(?= = \w+\(.*;$|[,)]|$)', re.MULTILINE)


def repeat_function(function: re.Match[str], copies: int) -> str:
    declared = re.compile(r"(?:>|^ *\w+|, \w+) (\w+)(?= = |,|$)", re.MULTILINE)
    names = set(declared.findall(function["inputs"] + "\n" + function["body"]))

    def repeated(part: str, separator: str) -> str:
        def copy(number: int) -> str:
            return NAME.sub(lambda m: f"{m[0]}_{number}" if m[0] in names else m[0], function[part])

        return separator.join([function[part], *map(copy, range(1, copies))])

    return (
        f"{function['head']}({repeated('inputs', ', ')}){function['attributes'] or ''} {{\n"
        f"{repeated('body', '')}        }} -> ({repeated('outputs', ', ')});"
    )


def measure(mil_opt: Path, model: Path, output: Path, runs: int) -> float:
    """Prints and gives the best time in seconds."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [mil_opt, model, "--mil-optimize", "-o", output]
        subprocess.run([str(word) for word in command], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    report = subprocess.check_output([mil_opt, model, "--mil-print-stats=json"])
    ops = sum(function["op_count"] for function in json.loads(report)["functions"])
    print(f"{ops:>9,} ops: {min(times):.2f} s")
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .mil file as Apple's compiler prints it")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        large, output = Path(scratch, "large.mil"), Path(scratch, "out.mil")
        text = args.model.read_text()
        large.write_text(FUNCTION.sub(lambda f: repeat_function(f, args.copies), text))
        once, repeated = (
            measure(args.bin / "mil-opt", model, output, args.runs) for model in (args.model, large)
        )
    print(f"{args.copies} times the ops takes {repeated / once:.1f} times as long")


if __name__ == "__main__":
    main()
