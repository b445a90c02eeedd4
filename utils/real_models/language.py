"""Saves SmolLM2's stock export as llm.mlpackage, and a prompt's token ids as prompt.npy."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from support import BUILD
from support.guides import follow
from support.onnx_runs import Session
from support.onnx_runs import export as export_onnx
from support.program import Array

from .stock import SMOLLM2, folder_of

PROMPT = "The three largest cities of Italy, and what each of them is known for, are"


def export(folder: Path, prompt: str) -> None:
    package = folder_of("smollm2") / "model.mlpackage"
    shutil.copytree(package, folder / "llm.mlpackage", dirs_exist_ok=True)
    np.save(
        folder / "prompt.npy", transformers.AutoTokenizer.from_pretrained(SMOLLM2).encode(prompt)
    )


def generate_in_onnx(package: Path, folder: Path, prompt: list[int], count: int) -> list[int]:
    """Greedy tokens from ONNX Runtime, whose cache passes from call to call."""
    session = Session(export_onnx(package, folder / "llm.onnx", "--onnx-precision=fp32"))
    tokens, new = list(prompt), len(prompt)
    cache: dict[str, Array] = {}
    for _ in range(count):
        mask = np.triu(np.full((1, 1, new, len(tokens)), -np.inf), len(tokens) - new + 1)
        found = session.run({"input_ids": [tokens[-new:]], "mask": mask, **cache})
        cache = {name: found[f"{name}_out"] for name in ("keys", "values")}
        tokens.append(int(found["logits"][0, -1].argmax()))
        new = 1
    return tokens[len(prompt) :]


def check(folder: Path) -> bool:
    """Whether the guide's greedy tokens are PyTorch's, and those of the export to ONNX."""
    sys.path.insert(0, str(BUILD / "python"))
    steps = follow("language-model.md", folder)
    prompt, tokens = steps["prompt"], steps["tokens"]
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, torch_dtype=torch.float32)
    logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
    same = int((logits.argmax(-1) == torch.tensor(tokens)).sum())
    text = transformers.AutoTokenizer.from_pretrained(SMOLLM2).decode(tokens)
    print(f"{same} of {len(tokens)} tokens are PyTorch's: {text!r}")
    exported = generate_in_onnx(folder / "llm.mlpackage", folder, prompt, len(tokens))
    print(f"ONNX Runtime gives {'the same' if exported == tokens else 'other'} tokens")
    return same == len(tokens) and exported == tokens


def main() -> int:
    parser = argparse.ArgumentParser("utils/language-model.sh", description=__doc__)
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument(
        "--check", action="store_true", help="instead, follows the guide and compares with PyTorch"
    )
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    if not args.check:
        export(Path.cwd(), args.prompt)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        export(Path(scratch), args.prompt)
        return 0 if check(Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
