"""Prints the tables of docs/compression.md, and fails if calibration falls short of its bounds."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from support import optimize, run, tool
from support.calibration import save_samples
from support.models import weight_file_size

from . import datasets, stock
from .arguments import parse_with_models
from .convert import cached, package
from .minilm import MiniLm
from .resnet import ResNet
from .task import Arrays, Task
from .whisper import Whisper

# Each with the most KL divergence that it may have.
LANGUAGE_FORMS = {
    "--mil-palettize=bits=4 exclude=*embed*": 0.24,
    "--mil-palettize=bits=4 group-size=16 exclude=*embed*": 0.13,
    "--mil-palettize=bits=6 exclude=*embed*": 0.016,
    "--mil-quantize=bits=4 block-size=32 exclude=*embed*": 0.09,
    "--mil-compress=max-bytes=76MB": 0.16,
}
FOUR_BITS = "--mil-palettize=bits=4"


def folder_of(name: str, part: int, samples: Iterable[Arrays]) -> Path:
    kind = ("calibration", "unseen")[part]
    return cached(f"{name}.{kind}", lambda path: save_samples(path, samples))


def damage(model: Path, small: Path, samples: Path, output: str) -> Any:
    report = small.with_suffix(".json")
    tool("mil-run", model, f"--compare={small}", f"--inputs={samples}", f"--report={report}")
    return next(o for o in json.loads(report.read_text())["outputs"] if o["name"] == output)


def check_language_model(scratch: Path) -> bool:
    model = stock.folder_of("smollm2") / "model.mlpackage"
    small, passed = scratch / "small.mlpackage", True
    samples, unseen = (
        folder_of("smollm2", part, datasets.passages(part, count))
        for part, count in enumerate((32, 4))
    )
    for flag, bound in LANGUAGE_FORMS.items():
        plain = "-"
        if not flag.startswith("--mil-compress"):
            plain = f"{damage(model, optimize(model, small, flag), unseen, 'logits')['kl']:.3g}"
        start = time.monotonic()
        flags = f"{flag} inputs={samples}", "--mil-verify-coreml"
        tool("mil-opt", model, *flags, "-o", small, timeout=3600)
        seconds, found = time.monotonic() - start, damage(model, small, unseen, "logits")
        size = weight_file_size(small / "Data" / "com.apple.CoreML") / 1e6
        cells = f"{size:.1f} | {plain} | {found['kl']:.3g} | {found['top1']:.1%} | {seconds:.0f} s"
        print(f"| `{flag}` | {cells} |", flush=True)
        passed &= found["kl"] <= bound
    return passed


def sample_folders(task: Task, part: int) -> list[Path]:
    """One for each network."""
    if isinstance(task, Whisper):
        sets: Iterable[Iterable[Arrays]] = zip(
            *datasets.speeches(task, part, (32, 8)[part]), strict=True
        )
    elif isinstance(task, ResNet):
        sets = [datasets.crops(task, part, (64, 16)[part])]
    else:
        assert isinstance(task, MiniLm)
        sets = [datasets.paragraphs(task, part, (32, 16)[part])]
    return [folder_of(name, part, s) for name, s in zip(task.networks, sets, strict=True)]


def check_task(task: Task, scratch: Path) -> bool:
    passed, small = True, {}
    folders = (sample_folders(task, part) for part in (0, 1))
    for name, samples, unseen in zip(task.networks, *folders, strict=True):
        model, errors = package(task, name, "fp16"), []
        output = task.network(name).graph.outputs[0]
        for flag in (FOUR_BITS, f"{FOUR_BITS} inputs={samples}"):
            small[name] = optimize(model, scratch / model.name, flag, "--mil-verify-coreml")
            errors.append(damage(model, small[name], unseen, output)["relative_error"])
        print(f"| {name} | {errors[0]:.3g} | {errors[1]:.3g} |", flush=True)
        passed &= errors[1] <= errors[0] / 2
    answer = task.solve(lambda name, inputs: run(small[name], inputs)).answer
    print(f"{task.name} answers {answer!r}", flush=True)
    return passed and (task.truth or "") in answer


def main() -> int:
    tasks: dict[str, type[Task]] = {task.name: task for task in (ResNet, MiniLm, Whisper)}
    parser = argparse.ArgumentParser("utils/compression.sh", description=__doc__)
    names = parse_with_models(parser, [*tasks, "smollm2"]).models
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as scratch:
        results = [
            check_task(tasks[name](), Path(scratch))
            if name in tasks
            else check_language_model(Path(scratch))
            for name in names
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
