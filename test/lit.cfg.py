"""Configures lit. MIL_BUILD_DIR names the build folder when it is not build/."""

# ruff: noqa: F821
import os
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent.parent
build = Path(os.environ.get("MIL_BUILD_DIR", root / "build")).resolve()
llvm = Path(os.environ.get("LLVM_PREFIX", "/usr/lib/llvm-22"))
shared = root.parent / "shared"

config.name = "mil-mlir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mil", ".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(root / "test")
config.test_exec_root = str(build / "test")
# conda-forge keeps FileCheck in libexec.
folders = [build / "bin", llvm / "bin", llvm / "libexec" / "llvm"]
config.environment["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
config.environment["MIL_CACHE_DIR"] = str(build / "test" / "cache")
config.environment["MIL_VERIFY_JIT"] = "1"
config.substitutions += [
    ("%shared", str(shared)),
    ("%brief", f"{sys.executable} {root}/utils/brief_mil.py"),
    ("%build", str(build)),
    ("%root", str(root)),
    ("%python", sys.executable),
]
if (shared / "models").is_dir():
    config.available_features.add("shared")
