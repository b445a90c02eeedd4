"""Times mil-run beside ONNX Runtime and OpenVINO, and writes the results into the docs.

The results of the workloads that are run replace their old ones, and the others are kept.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarking import measure, page, workloads
from support import ROOT


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(workloads.NAMES)}")
    parser.add_argument(
        "--json",
        type=Path,
        default=ROOT / "docs/benchmarks.json",
        help="the results; the page and the chart go beside it",
    )
    parser.add_argument("--render", action="store_true", help="only writes the page and chart")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.workloads if name not in workloads.NAMES]:
        parser.error(f"unknown workload {unknown[0]}; expected {', '.join(workloads.NAMES)}")
    return args


def main() -> int:
    args = parse_arguments()
    results = json.loads(args.json.read_text()) if args.json.exists() else {}
    failed = False
    if not args.render:
        chosen = workloads.prepare(args.workloads or workloads.NAMES)
        machine = measure.describe_machine()
        for workload in chosen:
            results[workload.name] = result = measure.measure(workload, machine)
            failed |= any("failure" in result["runners"][name] for name in measure.OURS)
            results = {name: results[name] for name in workloads.NAMES if name in results}
            args.json.write_text(json.dumps(results, indent=1) + "\n")
    if not results:
        sys.exit(f"error: {args.json} has no results")
    page.write(results, args.json.with_suffix(".md"))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
