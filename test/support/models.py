"""Facts about saved models, and models of several functions."""

import json
import re
from pathlib import Path
from typing import Any

from .program import Program
from .tools import BUILD, tool


def dialect_ops() -> set[str]:
    """The ops of the dialect that have a spelling in MIL."""
    headers = "".join(path.read_text() for path in (BUILD / "dialect" / "ops").glob("*.h.inc"))
    ops = set(re.findall(r'"mil\.(\w+)"', headers)) - {"fused_attention", "opaque", "yield"}
    assert len(ops) > 150
    return ops


def statistics(model: Path) -> Any:
    return json.loads(tool("mil-opt", model, "--mil-print-stats=json").stdout)


def op_counts(model: Path) -> dict[str, int]:
    """The first function's ops by kind, without constants."""
    ops = statistics(model)["functions"][0]["ops"]
    return {kind: count for kind, count in ops.items() if kind != "const"}


def weight_file_size(model: Path) -> int:
    return sum(file.stat().st_size for file in model.glob("weights/*"))


def save_functions(folder: Path, *functions: Program) -> Path:
    """One model of several functions, whose weights must start alike; the first has them all."""
    functions[0].save(folder)
    bodies = "".join(
        f.text().removeprefix("program(1.3)\n{\n").removesuffix("}\n") for f in functions
    )
    (folder / "model.mil").write_text(f"program(1.3)\n{{\n{bodies}}}\n")
    return folder
