"""Draws each runner's speed-up over ONNX Runtime as bars, in SVG."""

import math
from collections.abc import Mapping

COLORS = {
    "mil-run": "#1f5fbf",
    "mil-run, fast": "#8ab8f5",
    "OpenVINO, f32": "#c96a12",
    "OpenVINO, bf16": "#f2c088",
}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 160, 50, 78, 12, 12


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{words}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{color}"/>'


def draw(speedups: Mapping[str, Mapping[str, float]]) -> str:
    """`speedups` is by workload, and then by a key of COLORS."""
    colors = {k: v for k, v in COLORS.items() if any(k in row for row in speedups.values())}
    limit = math.ceil(max([1, *(row.get(k, 0) for row in speedups.values() for k in colors)]))
    unit = (WIDTH - LEFT - RIGHT) / limit
    pitch = BAR * len(colors) + GAP
    bottom = TOP + pitch * len(speedups)
    title = "Speed-up over ONNX Runtime (longer is faster)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="#222">',
        f"<title>{title}</title>",
        box(0, 0, WIDTH, bottom + 10, "#fff"),
        text(LEFT, 20, title, 'font-size="15" font-weight="bold"'),
    ]
    for i, (label, color) in enumerate(colors.items()):
        parts += [box(LEFT + 135 * i, 32, 12, 12, color), text(LEFT + 135 * i + 17, 42, label)]
    for tick in sorted({1, *range(0, limit + 1, math.ceil(limit / 12))}):
        x = LEFT + tick * unit
        parts.append(box(x, TOP - 6, 1, bottom - TOP, "#777" if tick == 1 else "#e4e4e4"))
        parts.append(text(x, TOP - 12, f"{tick}&#215;", 'text-anchor="middle"'))
    halo = 'font-size="10" stroke="#fff" stroke-width="2" paint-order="stroke"'
    for row, (workload, values) in enumerate(speedups.items()):
        top = TOP + row * pitch
        parts.append(text(LEFT - 8, top + (pitch - GAP) / 2 + 4, workload, 'text-anchor="end"'))
        for i, (label, color) in enumerate(colors.items()):
            if value := values.get(label):
                y = top + i * BAR
                parts.append(box(LEFT, y, value * unit, BAR - 1, color))
                parts.append(text(LEFT + value * unit + 4, y + BAR - 2, f"{value:.2f}", halo))
    return "\n".join([*parts, "</svg>"]) + "\n"
