"""Runs clang-tidy on the sources of a finished build, in parallel, skipping those known clean.

A clean result is kept in the user's cache folder under a hash of all that went into it: the tool,
its settings, the command and each file that the source includes. The place of the checkout is left
out, so a fresh clone finds the results of another.

Most of a run goes into walking MLIR's headers, so sources are first checked in batches, joined into
one. A batch with a finding, or with names that clash, is halved until it is clean or one source.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOL = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "mil-mlir-clang-tidy")
BATCH_SIZE = 10

Entry = dict[str, str]


def read_dependencies(build: Path) -> dict[Path, list[Path]]:
    """The files that each object was compiled from, as Ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    dependencies = {}
    for entry in listing.strip().split("\n\n"):
        target, *files = entry.splitlines()
        dependencies[build / target.partition(": #deps")[0]] = [build / f.strip() for f in files]
    return dependencies


def flags_of(entry: Entry) -> tuple[str, ...]:
    words = shlex.split(entry["command"])
    return tuple(words[1 : words.index("-o")])


def in_batches(entries: list[Entry]) -> list[list[Entry]]:
    """Sources with equal flags. Neighbours are kept apart, since their names clash most."""
    groups: dict[tuple[str, ...], list[Entry]] = {}
    for entry in entries:
        groups.setdefault(flags_of(entry), []).append(entry)
    batches = []
    for group in groups.values():
        count = -(-len(group) // BATCH_SIZE)
        batches += [group[first::count] for first in range(count)]
    return batches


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

    def record(self, entry: Entry) -> Path:
        return CACHE / self.key(entry["command"])

    def tidy(self, batch: list[Entry]) -> subprocess.CompletedProcess[str]:
        run = functools.partial(subprocess.run, capture_output=True, text=True, cwd=self.build)
        if len(batch) == 1:
            return run([TOOL, "--quiet", "-p", self.build, batch[0]["file"]])
        with tempfile.NamedTemporaryFile(suffix=".cpp", buffering=0) as joined:
            joined.write(b"".join(Path(entry["file"]).read_bytes() for entry in batch))
            settings = f"--config-file={ROOT / '.clang-tidy'}"
            return run([TOOL, "--quiet", settings, joined.name, "--", *flags_of(batch[0])])

    def count_failures(self, batch: list[Entry]) -> int:
        done = self.tidy(batch)
        if done.returncode == 0:
            for entry in batch:
                self.record(entry).touch()
            return 0
        if len(batch) > 1:
            return self.count_failures(batch[::2]) + self.count_failures(batch[1::2])
        print(done.stdout + done.stderr, flush=True)
        return 1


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
    checker = Checker(build)
    unknown = [entry for entry in entries if not checker.record(entry).exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(checker.count_failures, in_batches(unknown)))
    print(
        f"{len(entries)} sources: {failures} with findings,"
        f" {len(entries) - len(unknown)} known clean"
    )
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main())
