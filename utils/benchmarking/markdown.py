"""What the suites write their tables and sentences with."""

from collections.abc import Callable, Iterable, Mapping

from .race import Json

Results = Mapping[str, Json]
Cell = Callable[[Json], str]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def scientific(value: float) -> str:
    return f"{value:.0e}".replace("e-0", "e-").removesuffix("e+00")


def field(runner: str, key: str = "ms", spell: Callable[[float], str] = number) -> Cell:
    def cell(result: Json) -> str:
        if (figures := result["runners"].get(runner)) is None:
            return "-"
        if "failure" in figures:
            return "failed"
        return "not finite" if figures[key] is None else spell(figures[key])

    return cell


def lead(result: Json, runner: str, *peers: str) -> float | None:
    """The speed of `runner` over that of the fastest of `peers`."""
    ours, *theirs = (result["runners"].get(name, {}).get("ms") for name in (runner, *peers))
    return min(filter(None, theirs)) / ours if ours and any(theirs) else None


def lead_cell(runner: str, *peers: str) -> Cell:
    return lambda result: f"{x:.2f}" if (x := lead(result, runner, *peers)) else "-"


def leads(results: Results, runner: str, *peers: str) -> dict[str, float]:
    return {name: x for name, result in results.items() if (x := lead(result, runner, *peers))}


def span(values: Iterable[float]) -> str:
    """Such as "1.10 to 1.45"."""
    ordered = [f"{value:.2f}" for value in sorted(values)] or ["-"]
    return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))


def losses(ratios: Mapping[str, float]) -> str:
    """The workloads whose lead is below 1, each with its lead."""
    return ", ".join(f"`{name}` ({x:.2f})" for name, x in ratios.items() if x < 1)


def table(results: Results, columns: Mapping[str, Cell]) -> str:
    rows = [["workload", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[f"`{name}`", *(cell(r) for cell in columns.values())] for name, r in results.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
