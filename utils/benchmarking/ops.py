"""Single ops in fp32, at the sizes that models give them, beside PyTorch."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from support import Program

from .markdown import Results, field, lead_cell, leads, scientific, table
from .race import CALLS, THREADS, Json, MilRun, median_ms, race

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    kind: str
    # The inputs and the weight get random values.
    inputs: Mapping[str, Shape]
    parameters: Mapping[str, Any]
    # Takes the module torch, the inputs and any weight.
    peer: Callable[..., Any]
    weight: Shape = ()


def unary(kind: str, shape: Shape, peer: Callable[..., Any], **parameters: Any) -> Case:
    return Case(kind, {"x": shape}, parameters, peer)


def function(kind: str) -> Case:
    return unary(kind, TOKENS, lambda t, x: getattr(t, kind)(x))


def conv(
    shape: Shape, columns: int, size: int, step: int = 1, gap: int = 1, groups: int = 1
) -> Case:
    pad = gap * (size // 2)
    parameters = {"strides": [step] * 2, "dilations": [gap] * 2, "groups": groups}
    return Case(
        "conv",
        {"x": shape},
        parameters | {"pad_type": "custom", "pad": [pad] * 4},
        lambda t, x, w: t.conv2d(x, w, None, step, pad, gap, groups),
        (columns, shape[1] // groups, size, size),
    )


def pool(kind: str, size: int, step: int) -> Case:
    pad = (size - 1) // 2
    return unary(
        kind,
        PICTURE,
        lambda t, x: getattr(t.nn.functional, f"{kind}2d")(x, size, step, pad),
        kernel_sizes=[size] * 2,
        strides=[step] * 2,
        pad_type="custom",
        pad=[pad] * 4,
    )


def upsample(kind: str, shape: Shape, factor: int, mode: str, **parameters: Any) -> Case:
    return unary(
        kind,
        shape,
        lambda t, x: t.nn.functional.interpolate(x, scale_factor=factor, mode=mode),
        scale_factor_height=factor,
        scale_factor_width=factor,
        **parameters,
    )


def padding(mode: str) -> Case:
    return unary(
        "pad", PICTURE, lambda t, x: t.nn.functional.pad(x, [3] * 4, mode), pad=[3] * 4, mode=mode
    )


PICTURE, TOKENS, SCORES, LOGITS = (1, 64, 112, 112), (1, 512, 768), (1, 12, 256, 256), (8, 32000)

CASES = {
    "conv-3x3": conv((1, 128, 56, 56), 128, 3),
    "conv-1x1": conv((1, 256, 56, 56), 64, 1),
    "conv-stem": conv((1, 3, 224, 224), 64, 7, step=2),
    "conv-dilated": conv((1, 256, 32, 32), 256, 3, gap=12),
    "conv-to-3": conv(PICTURE, 3, 3),
    "conv-grouped": conv((1, 256, 28, 28), 256, 3, groups=32),
    "conv-depthwise-3x3": conv((1, 144, 56, 56), 144, 3, groups=144),
    "conv-depthwise-7x7": conv((1, 384, 14, 14), 384, 7, groups=384),
    "conv_transpose": Case(
        "conv_transpose",
        {"x": (1, 128, 32, 32)},
        {"strides": [2, 2], "pad_type": "custom", "pad": [1] * 4},
        lambda t, x, w: t.conv_transpose2d(x, w, None, 2, 1),
        (128, 64, 4, 4),
    ),
    "linear": Case("linear", {"x": TOKENS}, {}, lambda t, x, w: x @ w.T, (768, 768)),
    "matmul": Case("matmul", {"x": SCORES, "y": (1, 12, 256, 64)}, {}, lambda t, x, y: x @ y),
    "attention": Case(
        "scaled_dot_product_attention",
        dict.fromkeys(["query", "key", "value"], (1, 12, 256, 64)),
        {},
        lambda t, *operands: t.nn.functional.scaled_dot_product_attention(*operands),
    ),
    "max_pool": pool("max_pool", 3, 2),
    "avg_pool": pool("avg_pool", 2, 2),
    "upsample_bilinear": upsample(
        "upsample_bilinear", (1, 21, 64, 64), 8, "bilinear", align_corners=False
    ),
    "upsample_nearest": upsample("upsample_nearest_neighbor", (1, 64, 56, 56), 2, "nearest"),
    "pixel_shuffle": unary(
        "pixel_shuffle", PICTURE, lambda t, x: t.pixel_shuffle(x, 2), upscale_factor=2
    ),
    "pad-constant": padding("constant"),
    "pad-reflect": padding("reflect"),
    "pad-replicate": padding("replicate"),
    "transpose": unary(
        "transpose", PICTURE, lambda t, x: x.permute(0, 2, 3, 1).contiguous(), perm=[0, 2, 3, 1]
    ),
    "softmax": unary("softmax", SCORES, lambda t, x: x.softmax(-1), axis=-1),
    "layer_norm": unary("layer_norm", TOKENS, lambda t, x: t.layer_norm(x, [768]), axes=[-1]),
    "instance_norm": unary("instance_norm", PICTURE, lambda t, x: t.nn.functional.instance_norm(x)),
    "reduce_mean": unary("reduce_mean", PICTURE, lambda t, x: x.mean((2, 3)), axes=[2, 3]),
    "reduce_argmax": unary("reduce_argmax", LOGITS, lambda t, x: x.argmax(-1), axis=-1),
    "cumsum": unary("cumsum", TOKENS, lambda t, x: x.cumsum(-1), axis=-1),
    "topk": unary("topk", LOGITS, lambda t, x: tuple(x.topk(50)), k=50),
    "topk-of-few": unary("topk", (4096, 64), lambda t, x: tuple(x.topk(4)), k=4),
    "argsort": unary("argsort", (8, 8400), lambda t, x: x.argsort(stable=True, descending=True)),
    "add": Case("add", {"x": PICTURE, "y": PICTURE}, {}, lambda t, x, y: x + y),
    "pow": Case("pow", {"x": TOKENS, "y": TOKENS}, {}, lambda t, x, y: x**y),
    "gelu": unary("gelu", TOKENS, lambda t, x: t.nn.functional.gelu(x)),
    "softplus": unary("softplus", TOKENS, lambda t, x: t.nn.functional.softplus(x)),
    **{kind: function(kind) for kind in ("sigmoid", "tanh", "exp", "exp2", "log", "sinh")},
    **{kind: function(kind) for kind in ("sin", "cos", "tan", "asin", "atan")},
}
NAMES = DEFAULTS = tuple(CASES)
# These take values from 0 to 1, and the others normal ones.
BOUNDED = {"log", "asin", "pow"}


def save_case(case: Case, arrays: Mapping[str, Any], results: Sequence[Any], folder: Path) -> Path:
    program = Program()
    operands: dict[str, Any] = {name: program.input(name, arrays[name]) for name in case.inputs}
    if case.weight:
        operands["weight"] = program.const(arrays["weight"], blob=True)
    outputs = program.ops(case.kind, results, **operands, **case.parameters)
    program.output(*outputs)
    files: dict[str, dict[str, Any]] = {
        "inputs": program.inputs,
        "expected": {output.name: x for output, x in zip(outputs, results, strict=True)},
    }
    for stem, contents in files.items():
        np.savez(folder / f"{stem}.npz", **contents)
    return program.save(folder / "op.mlmodelc")


@contextmanager
def core_of_its_own() -> Iterator[None]:
    """Keeps the other threads off this one's core. OpenMP's spin, and crawl if they share one."""
    cores = sorted(os.sched_getaffinity(0))
    for thread in (int(task.name) for task in Path("/proc/self/task").iterdir()):
        os.sched_setaffinity(thread, cores[:1] if thread == os.getpid() else cores[1:] or cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def measure(name: str, scratch: Path) -> Json:
    import torch

    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    case, draw = CASES[name], torch.rand if name in BOUNDED else torch.randn
    shapes = {**case.inputs, "weight": case.weight}
    tensors = {key: draw(shape) for key, shape in shapes.items() if shape}
    found = case.peer(torch, *tensors.values())
    results = [x.numpy() for x in (found if isinstance(found, tuple) else [found])]
    model = save_case(case, {key: x.numpy() for key, x in tensors.items()}, results, scratch)

    def pytorch(calls: int) -> Json:
        with core_of_its_own():
            return {"ms": median_ms(lambda: case.peer(torch, *tensors.values()), calls)}

    ours = MilRun(model, scratch / "inputs.npz", scratch)
    figures = race({"default": ours, "pytorch": pytorch}, 2 * CALLS)
    shape = next(iter(case.inputs.values()))
    return {"shape": shape, "peers": {"torch": version("torch")}, "runners": figures}


def render(results: Results) -> str:
    columns = {
        "input": lambda result: "x".join(map(str, result["shape"])),
        "mil-run": field("default"),
        "PyTorch": field("pytorch"),
        "lead": lead_cell("default", "pytorch"),
        "error": field("default", "error", scientific),
    }
    return (
        "## Single ops\n\nEach is a model of its own, in fp32, with row-major inputs and outputs. "
        f"Times are in ms.\n\n{table(results, columns)}"
    )


def headline(results: Results) -> str:
    ratios = leads(results, "default", "pytorch")
    if not ratios:
        return ""
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"**{len(ratios)} single ops** run {geometric_mean(ratios.values()):.1f} times as fast as "
        f"PyTorch's, as a geometric mean. {sum(x < 1 for x in ratios.values())} are slower; "
        f"the worst is `{worst}` ({ratios[worst]:.2f})."
    )
