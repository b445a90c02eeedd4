"""Times mil-run beside its peers, and writes the results into the docs.

A plain run replaces all results. Named workloads replace their own, and the others are kept.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarking import page
from benchmarking.race import describe_machine
from benchmarking.suites import SUITE_OF, SUITES
from support import ROOT

RESULTS = ROOT / "docs/benchmarks.json"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("utils/benchmark.sh", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"any of {' '.join(SUITE_OF)}; or a suite: {' '.join(SUITES)}"
    )
    parser.add_argument(
        "--json",
        type=Path,
        default=RESULTS,
        help="the results; the page and the chart go beside it",
    )
    parser.add_argument("--render", action="store_true", help="only writes the page and chart")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.workloads if name not in SUITE_OF | SUITES]:
        parser.error(f"unknown workload {unknown[0]}; expected {', '.join(SUITES | SUITE_OF)}")
    if args.render and not args.json.exists():
        parser.error(f"there are no results to render in {args.json}")
    return args


def expand(words: list[str]) -> list[str]:
    return [
        name for word in words for name in (SUITES[word].DEFAULTS if word in SUITES else [word])
    ]


def main() -> int:
    args = parse_arguments()
    keeps_old = args.json.exists() and (args.render or args.workloads)
    results = json.loads(args.json.read_text()) if keeps_old else {}
    failed = False
    for name in [] if args.render else expand(args.workloads or list(SUITES)):
        with tempfile.TemporaryDirectory() as scratch:
            result = SUITE_OF[name].measure(name, Path(scratch))
        if result is None:
            print(f"{name}: skipped, since its model is not available")
            continue
        for runner, figures in result["runners"].items():
            print(f"{name}, {runner}: {json.dumps(figures)}", flush=True)
            failed |= "failure" in figures
        results[name] = {"machine": describe_machine(), **result}
        results = {name: results[name] for name in SUITE_OF if name in results}
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    page.write(results, args.json.with_suffix(".md"))
    if args.json == RESULTS:
        page.write_headlines(results, ROOT / "README.md")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
