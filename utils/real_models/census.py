"""Prints the table of docs/optimize.md: stock exports before and after --mil-optimize."""

import argparse
import json
import tempfile
from pathlib import Path

from support import optimize, tool

from .arguments import parse_with_models
from .stock import EXPORTS, folder_of

KINDS = ("transpose", "shape", "cast", "tile")


def counts(model: Path) -> list[int]:
    """All ops but the constants, and then those of each of `KINDS`."""
    report = json.loads(tool("mil-opt", model, "--mil-print-stats=json").stdout)
    ops: dict[str, int] = report["functions"][0]["ops"]
    total = sum(count for kind, count in ops.items() if not kind.startswith("const"))
    return [total, *(ops.get(kind, 0) for kind in KINDS)]


def main() -> None:
    parser = argparse.ArgumentParser("utils/census.sh", description=__doc__)
    names = parse_with_models(parser, EXPORTS).models
    models = {name: folder_of(name) / "model.mlpackage" for name in names}

    print("| model | ops |", " | ".join(f"`{kind}`" for kind in KINDS), "|")
    print("| --- " * (len(KINDS) + 2) + "|")
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as scratch:
            after = counts(optimize(model, Path(scratch, model.name), "--mil-optimize"))
        cells = (f"{a:,} → {b:,}" for a, b in zip(counts(model), after, strict=True))
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
