"""Each component includes only what its row in docs/architecture.md says that it uses."""

import re

from support import ROOT

PAGE = (ROOT / "docs" / "architecture.md").read_text()
ROWS = re.findall(r"^\| `((?:dialect|lib|passes|tools)[\w/]*)` \|([^|]*)\|[^|]*\|$", PAGE, re.M)
# A library, and the component through which alone it may be used.
LIBRARIES = {"mlir/": "dialect", "google/protobuf/": "lib/package"}


def reach():
    """What each component may use: what it names, and what those use. They stand above it."""
    folders, allowed = {}, {}
    for folder, uses in ROWS:
        named = [folders[name] for name in re.findall(r"\w+", uses)]
        allowed[folder] = {folder}.union(*(allowed[used] for used in named))
        folders[folder.rpartition("/")[2]] = folder
    return allowed


def component_of(path, components):
    return max((c for c in components if path.startswith(f"{c}/")), key=len, default=None)


def trespasses(path, text):
    allowed = reach()
    own = component_of(path, allowed)
    assert own, f"{path} is in no component"
    for header in re.findall(r'^#include ["<](.*)[">]', text, re.M):
        used = component_of(header, allowed)
        used = next((c for prefix, c in LIBRARIES.items() if header.startswith(prefix)), used)
        if used and used not in allowed[own]:
            yield f"{path} includes {header}"


def test_no_source_uses_what_its_component_does_not_declare():
    sources = [
        path
        for folder in ("dialect", "lib", "passes", "tools")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".h", ".cpp")
    ]
    assert len(sources) > len(ROWS) > 0
    found = [t for s in sources for t in trespasses(str(s.relative_to(ROOT)), s.read_text())]
    assert found == []


def test_each_folder_is_declared():
    parents = ("lib", "passes", "passes/codegen")
    folders = {f"{p}/{f.name}" for p in parents for f in (ROOT / p).iterdir() if f.is_dir()}
    assert folders <= set(reach())


def test_a_trespass_is_found():
    assert any(trespasses("lib/runtime/A.cpp", '#include "mlir/IR/Value.h"'))
    assert any(trespasses("passes/codegen/kernels/A.h", '#include "passes/codegen/planner/B.h"'))
    assert not any(trespasses("passes/codegen/kernels/A.h", '#include "passes/codegen/plan/B.h"'))
