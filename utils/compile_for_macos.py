"""Compiles the sources of a configured build again, for macOS on AArch64. Nothing is linked.

The headers of macOS and of libc++ are those that Zig carries. This finds calls that only Linux has,
includes that only libstdc++ supplies, and code that takes `int64_t` for `long`.
"""

import argparse
import importlib.resources
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Debian keeps these beside glibc's headers, which must stay out of reach.
LIBRARY_HEADERS = (
    "absl fmt gmock google gtest libexif jconfig.h jerror.h jmorecfg.h jpeglib.h png.h pngconf.h"
    " pnglibconf.h zip.h zipconf.h"
)
# Zig's libc++ has no __config_site.
LIBCXX_SETTINGS = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS HAS_MONOTONIC_CLOCK HAS_TERMINAL HAS_MUSL_LIBC=0"
    " HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0 HAS_FILESYSTEM HAS_RANDOM_DEVICE HAS_LOCALIZATION"
    " HAS_UNICODE HAS_WIDE_CHARACTERS PSTL_BACKEND_SERIAL"
    " HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE"
    " ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE"
)
# As in cmake/Toolchain.cmake: a precompiled header needs these.
CACHING = {
    "CCACHE_DEPEND": "1",
    "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
}


def target_flags(folder: Path) -> list[str]:
    libraries = folder / "include"
    libraries.mkdir(parents=True, exist_ok=True)
    for name in LIBRARY_HEADERS.split():
        for header in (
            *Path("/usr/include").glob(name),
            *Path("/usr/include").glob(f"*-gnu/{name}"),
        ):
            (libraries / name).unlink(missing_ok=True)
            (libraries / name).symlink_to(header)
    zig = importlib.resources.files("ziglang") / "lib"
    return [
        *(
            "--target=arm64-apple-macos14",
            "-O0",
            "-nostdlibinc",
            "-Wno-unused-command-line-argument",
        ),
        *(f"-isystem{zig / name}" for name in ("libcxx/include", "libcxxabi/include")),
        *(f"-idirafter{path}" for path in (zig / "libc/include/any-darwin-any", libraries)),
        # Clang gives <float.h> in two parts, and this libc++'s guard lets only the first through.
        *("-includefloat.h", "-include__float_infinity_nan.h"),
        *(f"-D_LIBCPP_{setting}" for setting in LIBCXX_SETTINGS.split()),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    folder = build / "macos"
    flags = target_flags(folder)

    def compiles(entry: dict[str, str]) -> bool:
        words = shlex.split(re.sub(r"\S+\.pch\b", str(folder / "mlir.pch"), entry["command"]))
        # nanobind adds this flag on Linux alone.
        words = [word for word in words if not word.startswith("-mtls-dialect")]
        place = words.index("-o") + 1
        output = folder / words[place].replace("/", "-") if entry not in header else words[place]
        words[place] = str(output)
        command = ["ccache", *words, *flags, "-MD", "-MF", f"{output}.d"]
        done = subprocess.run(
            command,
            cwd=build,
            env=os.environ | CACHING,
            capture_output=True,
            text=True,
            check=False,
        )
        print(done.stderr, end="", flush=True)
        return done.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    header = [entry for entry in entries if "-emit-pch" in entry["command"]]
    sources = {entry["file"]: entry for entry in reversed(entries) if entry not in header}
    if not all(map(compiles, header)):
        return 1
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(compiles, sources.values())).count(False)
    print(f"{len(sources)} sources for macOS: {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
