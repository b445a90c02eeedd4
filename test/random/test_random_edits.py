"""Seeded edits of a graph, valid and not. Each fails and changes nothing, or keeps it valid."""

import collections
import contextlib
import random

import numpy as np
import pytest

from support import LONG_CHECKS, ROOT
from support.graphs import model_of, snapshot

mil_mlir = pytest.importorskip("mil_mlir")

STEPS = 60
DATA = [
    0, 1, -1, 2, 3, 0.5, 1e9, 2**40, float("nan"), True, False, "", "fp16", "int32", "valid",
    "same", "EXACT", [], [0], [-1], [1, 1], [1, 0], [0, 2, 1], [2, -1], [0, 0, 0, 0], [True, False],
    np.ones((4, 4)), np.ones((1, 4, 1), np.float16), np.ones(4, np.uint8), None, [[1], [2]],
]  # fmt: skip
NAMES = ["a", "b", "c", "x", "y", "", "1", "fp16", "é"]
COMMON = ["add", "mul", "exp", "relu", "softmax", "transpose", "reshape", "cast", "concat", "shape"]


def with_blocks(b, x, z):
    _, total = b.while_loop(
        loop_vars=(0, b.reshape(x=x, shape=[1, 4, 4])),
        _cond=lambda i, _: b.less(x=i, y=2),
        _body=lambda i, total: (b.add(x=i, y=1), b.mul(x=b.tanh(x=total), y=z)),
    )
    test = b.greater(x=b.reduce_sum(x=z), y=0)
    return b.cond(pred=test, _true_fn=lambda: b.exp(x=total), _false_fn=lambda: total)


MODELS = {
    "attention": lambda: mil_mlir.load(ROOT / "utils/demo/attention.mlmodelc", engine="reference"),
    "state": lambda: mil_mlir.load(ROOT / "docs/examples/running-sum.mil", engine="reference"),
    "blocks": lambda: model_of(with_blocks, x=(1, 16), z=(4,)),
}


class Editor:
    """Keeps every handle that it has seen, erased or not."""

    def __init__(self, graph, seed):
        self.graph, self.random = graph, random.Random(seed)
        self.ops = [*graph.ops(), *list(graph.ops("const"))[:4]]
        self.values = [*graph.inputs.values(), *(v for op in self.ops for v in op.outputs)]
        self.pick = self.random.choice

    def value(self):
        alive = [value for value in self.values if not value.erased]
        return self.pick(alive if alive and self.random.random() < 0.9 else self.values)

    def argument(self, name):
        if name in ("values", "loop_vars"):
            return [self.value() for _ in range(self.random.randrange(3))]
        if name.startswith("_"):
            return lambda *variables: self.pick([self.value, self.build, lambda: variables])()
        is_data = name in ("x", "y", "input", "data")
        return (
            self.value() if self.random.random() < (0.85 if is_data else 0.1) else self.pick(DATA)
        )

    def build(self):
        every = [kind for kind in dir(self.graph.build) if kind[0] != "_" and kind != "const"]
        function = getattr(
            self.graph.build, self.pick(self.pick([COMMON, every, ["cond", "while_loop"], COMMON]))
        )
        made = function(
            **{
                name: self.pick(NAMES) if name == "name" else self.argument(name)
                for name, parameter in function.__signature__.parameters.items()
                if self.random.random() < (0.2 if parameter.default is None else 0.98)
            }
        )
        results = made if isinstance(made, tuple) else [made] if made else []
        self.values += results
        self.ops += [value.producer for value in results]
        return made

    def replace(self):
        self.graph.replace(
            self.value(), self.pick([self.value(), self.values[-1], self.pick(DATA)])
        )

    def update(self):
        op = self.pick(self.ops)
        name = self.pick([*op.inputs, "axis"])
        self.graph.update(op, **{name: self.argument(name)})

    def set_data(self):
        value = self.value()
        value.data = self.pick([value.data, self.pick(DATA)])

    def erase(self):
        self.graph.erase(self.pick(self.ops))

    def rename(self):
        self.graph.rename(self.value(), self.pick(NAMES))

    def add_input(self):
        self.values.append(self.graph.add_input(self.pick(NAMES), self.pick([(4,), (1, 2), ()])))

    def remove_input(self):
        self.graph.remove_input(self.pick([*self.graph.inputs, "a"]))

    def add_output(self):
        self.graph.add_output(self.value(), self.pick(NAMES))

    def remove_output(self):
        self.graph.remove_output(self.pick([*list(self.graph.outputs)[1:], "a"]))

    def set_input(self):
        name, value = self.pick([*self.graph.inputs.items(), ("a", self.value())])
        shape = [self.pick([n or 2] * 6 + [0, 1, 3, 8, (1, 4), (2, 40)]) for n in value.shape]
        self.graph.set_input(name, shape, self.pick([None, None, None, "float32", "int32"]))


EDITS = ["build"] * 6 + ["replace"] * 4 + ["update", "set_input"] * 2
EDITS += ["set_data", "erase", "rename", "add_input", "remove_input", "add_output", "remove_output"]


def check_types(graph, path):
    """The saved text must verify, and a run that succeeds must give the inferred shapes."""
    graph.finish().save(path)
    model = mil_mlir.load(path, engine="reference")
    with contextlib.suppress(mil_mlir.Error):
        for name, array in model.predict(model.random_inputs()).items():
            for found, inferred in zip(np.shape(array), graph[name].shape, strict=True):
                assert inferred in (found, None), name


@pytest.mark.parametrize("name", MODELS)
def test_random_edits(tmp_path, monkeypatch, name):
    # A random loop seldom ends.
    monkeypatch.setattr(mil_mlir._core.limits(), "max_loop_trips", 100)
    model, outcomes = MODELS[name](), collections.Counter()
    for seed in range(400 if LONG_CHECKS else 20):
        editor = Editor(model.edit(), seed)
        before = snapshot(editor.graph)
        for step in range(STEPS):
            edit, failed = editor.pick(EDITS), False
            try:
                getattr(editor, edit)()
            except (mil_mlir.Error, TypeError):
                failed = True
            outcomes[edit, failed] += 1
            # This verifies the function.
            after = snapshot(editor.graph)
            assert not failed or after == before, (seed, step, edit)
            before = after
        check_types(editor.graph, tmp_path / "edited.mlir")
    assert all(outcomes[edit, True] for edit in EDITS)
    assert all(outcomes[edit, False] for edit in ("build", "replace", "update", "set_input"))
