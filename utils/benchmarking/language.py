"""SmolLM2, beside llama.cpp. The peer compiles for the CPU, so only this suite installs it."""

import importlib
import subprocess
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from support import ROOT, optimize, run

from .markdown import Cell, Results, field, lead_cell, leads, losses, span, table
from .race import CALLS, Json, MilRun, Turn, race
from .workloads import stock_folder


class Form(NamedTuple):
    passes: list[str]
    # llama.cpp's format of about the same size.
    peer: str


class Step(NamedTuple):
    past: int
    new: int


FORMS = {
    "smollm2-fp16": Form([], "F16"),
    "smollm2-int8": Form(["--mil-quantize=bits=8"], "Q8_0"),
    "smollm2-int4": Form(["--mil-quantize=bits=4 block-size=32"], "Q4_0"),
    "smollm2-lut4": Form(["--mil-palettize=bits=4 group-size=16"], "Q4_0"),
}
NAMES = DEFAULTS = tuple(FORMS)

PREFILL = "a prompt of 256"
STEPS = {"token 128": Step(127, 1), "token 1,024": Step(1023, 1), PREFILL: Step(0, 256)}
OURS = {"default": [], "fast": ["--precision=fast"]}
PEER = "llama.cpp"
LABELS = {"default": "mil-run", "fast": "mil-run, fast", PEER: PEER}


def save_inputs(ids: NDArray[Any], past: int, path: Path) -> Path:
    positions = np.arange(len(ids))
    mask = np.where(positions <= positions[past:, None], 0, -np.inf).astype(np.float16)
    np.savez(path, input_ids=ids[None, past:].astype(np.int32), mask=mask[None, None])
    return path


def divergence(expected: NDArray[Any], found: NDArray[Any]) -> float | None:
    """The mean KL divergence of rows of logits. None if it is not finite."""

    def normalized(logits: NDArray[Any]) -> Any:
        shifted = logits.reshape(expected.shape) - logits.max().astype(float)
        return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))

    want, got = normalized(expected), normalized(found)
    mean = (np.exp(want) * (want - got)).sum(-1).mean()
    return float(f"{mean:.3g}") if np.isfinite(mean) else None


def measure(name: str, scratch: Path) -> Json | None:
    model = stock_folder("smollm2") / "model.mlpackage"
    if not model.exists():
        return None
    subprocess.run([ROOT / "utils/install-deps.sh", "--llama"], check=True)
    importlib.invalidate_caches()
    import torch
    import transformers

    from real_models.stock import SMOLLM2

    from . import llama

    form = FORMS[name]
    if form.passes:
        model = optimize(model, scratch / model.name, *form.passes)
    source = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, torch_dtype=torch.float32)
    llama.write(source, form.peer, scratch / "model.gguf")
    text = " ".join((ROOT / "LICENSE").read_text().split())
    ids = np.array(transformers.AutoTokenizer.from_pretrained(SMOLLM2).encode(text))

    runners: Json = {}
    with closing(llama.Model(scratch / "model.gguf")) as peer:
        for step, (past, new) in STEPS.items():
            inputs = save_inputs(ids[: past + new], past, scratch / "inputs.npz")
            turns: dict[str, Turn] = {
                runner: MilRun(model, inputs, scratch, *flags) for runner, flags in OURS.items()
            }
            turns[PEER] = partial(peer.time, ids[: past + new], past)
            figures = race(turns, CALLS if new > 1 else 6 * CALLS)
            if step == PREFILL:
                with torch.no_grad():
                    expected = source(torch.tensor(ids[None, :new])).logits[0].numpy()
                figures[PEER]["divergence"] = divergence(expected, peer.logits())
                for runner in (runner for runner in OURS if "failure" not in figures[runner]):
                    found = run(model, dict(np.load(inputs)), *OURS[runner])["logits"]
                    figures[runner]["divergence"] = divergence(expected, found)
            runners |= {f"{runner}, {step}": own for runner, own in figures.items()}
    return {"peers": {"llama-cpp-python": version("llama-cpp-python")}, "runners": runners}


def render(results: Results) -> str:
    sections = [
        "## A language model\n\nThe time of a call, in ms. The lead is that of `fast` over "
        "llama.cpp."
    ]
    for step in STEPS:
        columns: dict[str, Cell] = {
            label: field(f"{runner}, {step}") for runner, label in LABELS.items()
        }
        columns["lead"] = lead_cell(f"fast, {step}", f"{PEER}, {step}")
        sections.append(f"### {step.capitalize()}\n\n{table(results, columns)}")
    quality = {
        label: field(f"{runner}, {PREFILL}", "divergence", "{:.4f}".format)
        for runner, label in LABELS.items()
    }
    sections.append(f"### KL divergence from PyTorch, on that prompt\n\n{table(results, quality)}")
    return "\n\n".join(sections)


def headline(results: Results) -> str:
    ratios = {step: leads(results, f"fast, {step}", f"{PEER}, {step}") for step in STEPS}
    decoding = [x for step in STEPS if step != PREFILL for x in ratios[step].values()]
    lost = "; ".join(f"{names} at {step}" for step in STEPS if (names := losses(ratios[step])))
    return (
        f"**SmolLM2-135M**, in {len(results)} forms of weights and with `--precision=fast`, "
        f"decodes {span(decoding)} times as fast as in llama.cpp, and reads a prompt "
        f"{span(ratios[PREFILL].values())} times as fast."
        + (f" We lose on {lost}." if lost else "")
    )
