"""Writes the results between the markers of Markdown pages, and their chart beside them."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from . import chart, networks
from .markdown import Results, lead
from .suites import SUITES, Suite

BEGIN, END = "<!-- begin results -->", "<!-- end results -->"
NO_RESULTS = "No run has been recorded."


def fill(words: str, indent: str = "") -> str:
    return textwrap.fill(words, 88, subsequent_indent=indent, break_on_hyphens=False)


def by_suite(results: Results) -> Iterator[tuple[Suite, Results]]:
    for suite in SUITES.values():
        if own := {name: result for name, result in results.items() if name in suite.NAMES}:
            yield suite, own


def describe_machines(results: Results) -> str:
    machines = (
        "{threads} threads of an {cpu} with {vectors}".format(**result["machine"])
        for result in results.values()
    )
    return ", and ".join(dict.fromkeys(machines))


def describe_peers(results: Results) -> str:
    peers = {peer for result in results.values() for peer in result.get("peers", {}).items()}
    return ", ".join(f"`{name}` {version}" for name, version in sorted(peers))


def replace_results(path: Path, text: str) -> None:
    before, _, rest = (path.read_text() if path.exists() else "").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    path.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}")


def write(results: Results, path: Path) -> None:
    if not results:
        return replace_results(path, NO_RESULTS)
    parts = [fill(f"Measured on {describe_machines(results)}, beside {describe_peers(results)}.")]
    speedups = {
        name: {
            label: x
            for runner, label in networks.LABELS.items()
            if (x := lead(result, runner, "onnxruntime"))
        }
        for name, result in results.items()
        if name in networks.NAMES
    }
    if speedups:
        picture = path.with_suffix(".svg")
        picture.write_text(chart.draw(speedups))
        parts.append(f"![Speed-up over ONNX Runtime]({picture.name})")
    parts += [suite.render(own) for suite, own in by_suite(results)]
    replace_results(path, "\n\n".join(parts))


def write_headlines(results: Results, path: Path) -> None:
    if not results:
        return replace_results(path, NO_RESULTS)
    headlines = filter(None, (suite.headline(own) for suite, own in by_suite(results)))
    items = "\n".join(fill(f"- {headline}", "  ") for headline in headlines)
    replace_results(path, f"{fill(f'On {describe_machines(results)}:')}\n\n{items}")
