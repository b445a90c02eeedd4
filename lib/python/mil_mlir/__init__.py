"""Reads, rewrites and runs Core ML programs, without Core ML.

model = mil_mlir.load("Encoder.mlmodelc")
outputs = model.predict({"mel": mel})
model.optimize("mil-merge-attention").save("Encoder.mlpackage")
"""

from . import _core, reports
from ._core import Error
from ._coremltools import patch_coremltools
from ._features import Feature
from ._graph import Builder, Graph, Op, Value
from ._limits import set_limits
from ._model import Model, State, from_text, load
from ._rules import Rule, RuleReport

__all__ = [
    "Builder",
    "Error",
    "Feature",
    "Graph",
    "Model",
    "Op",
    "Rule",
    "RuleReport",
    "State",
    "Value",
    "from_text",
    "load",
    "patch_coremltools",
    "reports",
    "set_limits",
]
__version__ = _core.version
