"""Writes the results between the markers of a Markdown page, and their chart beside it."""

import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import chart

Json = dict[str, Any]
Results = Mapping[str, Json]
Cell = Callable[[Json], str]

BEGIN, END = "<!-- begin results -->", "<!-- end results -->"
LABELS = {
    "default": "mil-run",
    "fast": "mil-run, fast",
    "avx2": "mil-run, AVX2",
    "onnxruntime": "ONNX Runtime",
    "openvino-f32": "OpenVINO, f32",
    "openvino-bf16": "OpenVINO, bf16",
}
# A runner of ours, and a peer whose arithmetic is of its kind.
RIVALS = (("default", "onnxruntime"), ("default", "openvino-f32"), ("fast", "openvino-bf16"))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def scientific(value: float) -> str:
    return f"{value:.0e}".replace("e-0", "e-").removesuffix("e+00")


def field(runner: str, key: str, spell: Callable[[float], str] = number) -> Cell:
    def cell(result: Json) -> str:
        figures = result["runners"][runner]
        if "failure" in figures:
            return "failed"
        return "not finite" if figures[key] is None else spell(figures[key])

    return cell


def speedup(result: Json, runner: str, over: str = "onnxruntime") -> float | None:
    ours, theirs = (result["runners"][name].get("ms") for name in (runner, over))
    return theirs / ours if ours and theirs else None


def floor_ms(result: Json) -> float | None:
    machine = result["machine"]
    if "fp32_gflops" not in machine:
        return None
    nanoseconds: float = max(
        result["flops"] / machine["fp32_gflops"], result["weight_bytes"] / machine["read_gbs"]
    )
    return nanoseconds / 1e6


def share_of_floor(result: Json) -> str:
    floor, ms = floor_ms(result), result["runners"]["default"].get("ms")
    return f"{floor / ms:.0%}" if floor and ms else "-"


def table(results: Results, columns: Mapping[str, Cell]) -> str:
    rows = [["workload", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[f"`{name}`", *(cell(r) for cell in columns.values())] for name, r in results.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def describe_machines(results: Results) -> str:
    """One sentence for each run that the results come from."""
    runs: dict[str, list[str]] = {}
    for name, result in results.items():
        machine = result["machine"]
        words = "{threads} threads of an {cpu} with " + ("" if machine["avx512"] else "no ")
        words += "AVX-512, beside ONNX Runtime {onnxruntime} and OpenVINO {openvino}."
        if "fp32_gflops" in machine:
            words += " Its limits were {fp32_gflops:.0f} GFLOP/s and {read_gbs:.0f} GB/s."
        runs.setdefault(words.format_map(machine), []).append(f"`{name}`")
    return "\n\n".join(
        textwrap.fill(
            f"{', '.join(names) if len(runs) > 1 else 'Everything'} ran on {words}",
            80,
            break_on_hyphens=False,
        )
        for words, names in runs.items()
    )


def list_losses(results: Results) -> str:
    lines = []
    for ours, peer in RIVALS:
        ratios = {name: speedup(result, peer, over=ours) for name, result in results.items()}
        if losses := [f"`{name}` ({x:.2f} times)" for name, x in ratios.items() if x and x > 1]:
            lines.append(f"- **{LABELS[peer]}** beats **{LABELS[ours]}** on {', '.join(losses)}.")
    return "\n".join(lines) or "No peer is faster at a like precision."


def render(results: Results, picture: str) -> str:
    def by_runner(key: str, spell: Callable[[float], str] = number) -> dict[str, Cell]:
        return {label: field(runner, key, spell) for runner, label in LABELS.items()}

    work: dict[str, Cell] = {
        "GFLOP": lambda result: number(result["flops"] / 1e9),
        "weights, MB": lambda result: number(result["weight_bytes"] / 1e6),
        "floor, ms": lambda result: number(x) if (x := floor_ms(result)) else "-",
        "mil-run, ms": field("default", "ms"),
        "share of the floor": share_of_floor,
    }
    start = {
        "mil-run, empty cache": field("default", "start_ms"),
        "mil-run, warm cache": field("default", "warm_start_ms"),
    } | {k: v for k, v in by_runner("start_ms").items() if not k.startswith("mil-run")}
    sections = {
        "Time of a call, in ms": table(results, by_runner("ms")),
        "Losses": list_losses(results),
        "Error": table(results, by_runner("error", scientific)),
        "The floor": table(results, work),
        "Start-up, in ms": table(results, start),
        "Peak memory, in MB": table(results, by_runner("peak_mb", "{:,.0f}".format)),
    }
    opening = [describe_machines(results), f"![Speed-up over ONNX Runtime]({picture})"]
    return "\n\n".join(opening + [f"## {title}\n\n{body}" for title, body in sections.items()])


def write(results: Results, path: Path) -> None:
    old = path.read_text() if path.exists() else ""
    before, _, rest = old.partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    picture = path.with_suffix(".svg")
    speedups = {
        name: {label: x for runner, label in LABELS.items() if (x := speedup(result, runner))}
        for name, result in results.items()
    }
    picture.write_text(chart.draw(speedups))
    path.write_text(f"{before}{BEGIN}\n\n{render(results, picture.name)}\n\n{END}{after}")
