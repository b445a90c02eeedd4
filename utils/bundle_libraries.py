"""Makes an unpacked wheel self-contained: bundle_libraries.py TREE CONDA_PREFIX.

It copies in the environment's libraries that the binaries need, with their licences. auditwheel
would do part of that, but it leaves out libstdc++, which must be as new as the compiler's, and it
keeps the symbols' names, so that an Abseil, Protobuf or MLIR that another package has loaded
globally would replace parts of ours. Here the libraries and their symbols all get private names.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

SYMBOL_PREFIX = "mil_mlir_"
# A process must have one unwinder.
SYSTEM_LIBRARIES = {"libgcc_s.so.1"}
# The LGPL lets users swap in their own build of it, so its symbols keep their names.
REPLACEABLE = "exif"
STATIC_PACKAGES = {"llvmdev", "mlir"}


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def needed_by(binary: Path) -> list[str]:
    return output_of("patchelf", "--print-needed", binary).split()


def private_name(library: str) -> str:
    return "libmil-" + library.removeprefix("lib")


def find_libraries(binaries: Iterable[Path], folder: Path) -> set[str]:
    """The libraries in `folder` that the binaries need, directly or not."""
    found: set[str] = set()
    pending = list(binaries)
    while pending:
        for name in set(needed_by(pending.pop())) - found - SYSTEM_LIBRARIES:
            if (folder / name).exists():
                found.add(name)
                pending.append(folder / name)
    return found


def exports_of(binary: Path) -> set[str]:
    listing = output_of("nm", "--dynamic", "--defined-only", "--format=posix", binary)
    rows = (line.split() for line in listing.splitlines())
    # An absolute symbol names a version.
    return {name.partition("@")[0] for name, kind, *_ in rows if kind != "A"}


def rename_symbols(binaries: list[Path]) -> None:
    libraries = [path for path in binaries if ".so" in path.name and REPLACEABLE not in path.name]
    names = {name for library in libraries for name in exports_of(library)} - {"PyInit__core"}
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{name} {SYMBOL_PREFIX}{name}\n" for name in sorted(names))
        table.flush()
        output_of("patchelf", "--rename-dynamic-symbols", table.name, *binaries)


def rename_versions(binary: Path) -> None:
    """Renames libstdc++'s symbol versions, which would read as demands on the system's copy.

    The names keep their lengths, and the loader only compares their stored hashes with each other.
    """
    content = binary.read_bytes()
    for old, new in (b"GLIBCXX_3", b"MIL_CXX_3"), (b"CXXABI_", b"MILABI_"):
        content = content.replace(b"\0" + old, b"\0" + new)
    binary.write_bytes(content)


def bundle(package: Path, prefix: Path) -> set[str]:
    """Returns the names of the libraries that it copied."""
    binaries = [*package.glob("*.so"), *package.glob("bin/*"), *package.glob("lib/*")]
    libraries = find_libraries(binaries, prefix / "lib")
    for name in sorted(libraries):
        copy = package / "lib" / private_name(name)
        output_of("strip", "--strip-unneeded", "-o", copy, prefix / "lib" / name)
        output_of("patchelf", "--set-soname", copy.name, copy)
        binaries.append(copy)
    for binary in binaries:
        for name in libraries.intersection(needed_by(binary)):
            output_of("patchelf", "--replace-needed", name, private_name(name), binary)
        path = "$ORIGIN/lib" if binary.parent == package else "$ORIGIN/../lib"
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
        output_of("patchelf", "--force-rpath", "--set-rpath", path, binary)
        rename_versions(binary)
    rename_symbols(binaries)
    return libraries


def copy_licences(folder: Path, prefix: Path, libraries: set[str]) -> None:
    files = {f"lib/{name}" for name in libraries}
    index = ["This wheel holds code from these packages. Each folder has their licences.\n"]
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        name = package["name"]
        if name not in STATIC_PACKAGES and files.isdisjoint(package["files"]):
            continue
        # GCC's packages install their licences, and the others leave them in conda's cache.
        cached = Path(package["extracted_package_dir"], "info", "licenses")
        installed = [file for file in package["files"] if file.startswith("share/licenses/")]
        shutil.copytree(
            cached if cached.is_dir() else (prefix / installed[0]).parent, folder / name
        )
        index.append(f"{name} {package['version']} (conda-forge): {package['license']}")
    nanobind = distribution("nanobind")
    (folder / "nanobind").mkdir()
    (licence,) = (file for file in nanobind.files or [] if file.name == "LICENSE")
    shutil.copy(str(licence.locate()), folder / "nanobind")
    # It links tsl::robin_map, whose licence heads its headers.
    header = Path(str(nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")))
    (folder / "nanobind" / "robin_map.txt").write_text(header.read_text().partition("#ifndef")[0])
    index.append(f"nanobind {nanobind.version} (PyPI): BSD-3-Clause")
    index.append(
        "\nlibexif is a shared library in mil_mlir/lib, which you may replace. "
        "Its source is at https://github.com/libexif/libexif."
    )
    (folder / "README.txt").write_text("\n".join(index) + "\n")


def set_tag(description: Path) -> None:
    tag = f"Tag: cp311-abi3-linux_{output_of('uname', '-m').strip()}"
    description.write_text(re.sub("Tag: .*", tag, description.read_text()))


def main(tree: Path, prefix: Path) -> None:
    (metadata,) = tree.glob("*.dist-info")
    libraries = bundle(tree / "mil_mlir", prefix)
    copy_licences(metadata / "licenses" / "third-party", prefix, libraries)
    set_tag(metadata / "WHEEL")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
