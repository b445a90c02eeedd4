"""Converts published models with coremltools, runs them with mil-run, and checks the results.

An fp16 model is compared with PyTorch, and a compressed one with its decompressed twin.
"""

import argparse
import sys

import huggingface_hub
import torch

from . import TASKS
from .arguments import parse_with_models
from .check import FORMS, check
from .convert import export, package
from .task import Task


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("utils/real-models.sh", description=__doc__)
    parser.add_argument("--form", action="append", choices=FORMS, help="default: all")
    parser.add_argument("--flag", action="append", default=[], help="passed on to mil-run")
    parser.add_argument("--export", action="store_true", help="only makes the benchmark's files")
    return parse_with_models(parser, TASKS)


def can_download(task: type[Task]) -> bool:
    """A copy from an earlier run counts."""
    try:
        huggingface_hub.hf_hub_download(task.repository, "model.safetensors")
    except OSError as error:
        print(f"{task.name}: skipped, since {task.repository} cannot be downloaded: {error}")
        return False
    return True


def main() -> int:
    args = parse_arguments()
    torch.set_grad_enabled(False)
    passed = True
    for name in args.models:
        if not can_download(TASKS[name]):
            continue
        task = TASKS[name]()
        if args.export:
            for network in task.networks:
                print(package(task, network, "fp16"), export(task, network))
            continue
        for form in args.form or FORMS:
            for verdict in check(task, form, args.flag):
                mark = "ok  " if verdict.passed else "FAIL"
                print(f"{mark} {name}, {verdict.label}: {verdict.detail}", flush=True)
                passed &= verdict.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
