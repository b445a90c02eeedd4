"""Runs clang-tidy on the sources of a finished build, in parallel, skipping those known clean.

A clean result is kept in the user's cache folder under a hash of all that went into it: the tool,
its settings, the command and each file that the source includes. The place of the checkout is left
out, so a fresh clone finds the results of another.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOL = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "mil-mlir-clang-tidy")


def read_dependencies(build: Path) -> dict[Path, list[Path]]:
    """The files that each object was compiled from, as Ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    dependencies = {}
    for entry in listing.strip().split("\n\n"):
        target, *files = entry.splitlines()
        dependencies[build / target.partition(": #deps")[0]] = [build / f.strip() for f in files]
    return dependencies


class Checker:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.dependencies = read_dependencies(build)
        self.version = subprocess.check_output([TOOL, "--version"])
        self.digest_of = functools.cache(lambda path: self.digest(path.read_bytes()))

    def digest(self, text: bytes) -> bytes:
        text = text.replace(bytes(self.build), b"<build>").replace(bytes(ROOT), b"<root>")
        return hashlib.sha256(text).digest()

    def key(self, command: str) -> str:
        files = {ROOT / ".clang-tidy"}
        # The object's own list may leave out what its precompiled header includes.
        for target in re.findall(r"(?:-o|-include-pch -Xclang) (\S+)", command):
            files.update(f for f in self.dependencies[self.build / target] if f.suffix != ".pch")
        parts = [self.version, self.digest(command.encode()), *sorted(map(self.digest_of, files))]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def check(self, entry: dict[str, str]) -> str:
        record = CACHE / self.key(entry["command"])
        if record.exists():
            return "cached"
        command = [TOOL, "--quiet", "-p", str(self.build), entry["file"]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print(done.stdout + done.stderr, flush=True)
            return "failed"
        record.touch()
        return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders")
    args = parser.parse_args()
    build = args.build.resolve()
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not Path(entry["file"]).is_relative_to(build)
        and any(Path(entry["file"]).is_relative_to(path.resolve()) for path in args.paths)
    ]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(Checker(build).check, entries))
    print(
        f"{len(results)} sources: {results.count('failed')} with findings,"
        f" {results.count('cached')} known clean"
    )
    return 1 if "failed" in results or not results else 0


if __name__ == "__main__":
    sys.exit(main())
