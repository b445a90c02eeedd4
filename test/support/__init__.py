"""What the pytest tests share: a builder of MIL programs, and ways to run the tools.

def test_relu(tmp_path, engine):
    x = np.float16([-1, 2])
    p = Program()
    p.output(p.op("relu", x, name="y", x=p.input("x", x)))
    outputs = run(p.save(tmp_path / "relu.mlmodelc"), p.inputs, engine=engine)
    assert outputs["y"].tolist() == [0, 2]
"""

from .program import Packed, Program, Type, Value
from .tools import (
    BUILD,
    ENGINES,
    LONG_CHECKS,
    ROOT,
    SHARED,
    optimize,
    relative_error,
    run,
    sample,
    tool,
)

__all__ = [
    "BUILD",
    "ENGINES",
    "LONG_CHECKS",
    "ROOT",
    "SHARED",
    "Packed",
    "Program",
    "Type",
    "Value",
    "optimize",
    "relative_error",
    "run",
    "sample",
    "tool",
]
