"""Published networks, beside ONNX Runtime and OpenVINO."""

from collections.abc import Callable
from pathlib import Path

from .markdown import (
    Cell,
    Results,
    field,
    lead_cell,
    leads,
    losses,
    number,
    scientific,
    span,
    table,
)
from .race import Json, has_feature
from .workloads import Workload, converted, race_onnx, stock_folder

DEFAULTS = (
    "mobilenet_v3", "convnext", "deeplab_v3", "vit", "detr", "distilbert", "t5", "wav2vec2",
)  # fmt: skip
# The networks of the checked models, with the model that each belongs to.
CHECKED = {
    "resnet18": "resnet18",
    "minilm": "minilm",
    "whisper-tiny-encoder": "whisper-tiny",
    "whisper-tiny-decoder": "whisper-tiny",
    "distilgpt2": "distilgpt2",
}
NAMES = (*DEFAULTS, *CHECKED)

FP32_PEERS = ("onnxruntime", "openvino-f32")
PEERS = (*FP32_PEERS, "openvino-bf16")
LABELS = {
    "default": "mil-run",
    "fast": "mil-run, fast",
    "avx2": "mil-run, AVX2",
    "onnxruntime": "ONNX Runtime",
    "openvino-f32": "OpenVINO, f32",
    "openvino-bf16": "OpenVINO, bf16",
}


def measure(name: str, scratch: Path) -> Json | None:
    if name in CHECKED:
        folder = converted(name, "real_models", "--export", CHECKED[name])
        model = folder.with_name(f"{name}.fp16.mlpackage")
    else:
        folder = stock_folder(name)
        model = folder / "model.mlpackage"
    if not folder.exists():
        return None
    # Without these features, two of the runners would only repeat others.
    ours = {"default": [], "fast": ["--precision=fast"]}
    if has_feature("avx512f"):
        ours["avx2"] = ["--cpu=x86-64-v3"]
    peers = PEERS if has_feature("avx512_bf16", "amx_bf16") else FP32_PEERS
    return race_onnx(Workload(model, folder), ours, peers, scratch)


def render(results: Results) -> str:
    def by_runner(key: str, spell: Callable[[float], str] = number) -> dict[str, Cell]:
        return {
            label: field(runner, key, spell)
            for runner, label in LABELS.items()
            if any(runner in result["runners"] for result in results.values())
        }

    times: dict[str, Cell] = {
        "GFLOP": lambda result: number(result["flops"] / 1e9),
        **by_runner("ms"),
        "lead": lead_cell("default", *FP32_PEERS),
        "lead, fast": lead_cell("fast", *PEERS),
    }
    start = {
        "mil-run, empty cache": field("default", "start_ms"),
        "mil-run, warm cache": field("default", "warm_start_ms"),
    } | {k: v for k, v in by_runner("start_ms").items() if not k.startswith("mil-run")}
    sections = {
        "## Networks": "The time of a call, in ms. The lead is our speed over that of the better "
        "fp32 peer,\nand for `fast` over that of the fastest peer, whatever their errors.\n\n"
        + table(results, times),
        "### Error": table(results, by_runner("error", scientific)),
        "### Start-up, in ms": table(results, start),
        "### Peak memory, in MB": table(results, by_runner("peak_mb", "{:,.0f}".format)),
    }
    return "\n\n".join(f"{title}\n\n{body}" for title, body in sections.items())


def headline(results: Results) -> str:
    fp32, fast = leads(results, "default", *FP32_PEERS), leads(results, "fast", *PEERS)
    return (
        f"**{len(results)} published networks** run {span(fp32.values())} times as fast as in the "
        "better of ONNX Runtime and OpenVINO, in fp32."
        + (f" We lose on {losses(fp32)}." if losses(fp32) else "")
        + f" With `--precision=fast`, the lead over the fastest peer is {span(fast.values())}."
    )
