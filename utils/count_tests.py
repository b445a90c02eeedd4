"""Sums JUnit reports into one line: count_tests.py REPORT STATUS [REPORT STATUS]...

STATUS is the exit code of the runner that wrote REPORT. A runner that failed without reporting a
failure, as after a crash, counts as one.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags or case.get("status") == "notrun" else "passed"


def count(report: Path, status: int) -> Counter[str]:
    try:
        counts = Counter(map(outcome, ElementTree.parse(report).iter("testcase")))
    except (OSError, ElementTree.ParseError):
        return Counter(failed=1)
    if status and not counts["failed"]:
        counts["failed"] = 1
    return counts


def main(arguments: list[str]) -> int:
    total: Counter[str] = Counter()
    for report, status in zip(arguments[::2], arguments[1::2], strict=True):
        total += count(Path(report), int(status))
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
