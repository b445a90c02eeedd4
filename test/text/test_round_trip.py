"""Published programs come back from MLIR text as Apple's compiler printed them."""

import re

import numpy as np
import pytest

from support import SHARED, tool

PROGRAMS = sorted([*SHARED.glob("models/*.mil"), *SHARED.glob("corpus/**/model.mil")])


def trip(source, folder):
    """The bytes of `source` after .mil -> .mlir -> .mil, with no weight file in reach."""
    folder.mkdir()
    (folder / "in.mil").write_bytes(source)
    tool("mil-translate", folder / "in.mil", "-o", folder / "middle.mlir")
    (folder / "in.mil").unlink()
    tool("mil-translate", folder / "middle.mlir", "-o", folder / "out.mil")
    return (folder / "out.mil").read_bytes()


@pytest.mark.shared
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: str(path.relative_to(SHARED)))
def test_published_program(path, tmp_path):
    source = path.read_bytes()
    once = trip(source, tmp_path / "once")
    if path.parent.name.startswith("hand-"):
        assert trip(once, tmp_path / "twice") == once
        defined = re.compile(rb"(\w+) ?= ?(\w+)\((?=\w+ ?=|\))")
        assert defined.findall(once) == defined.findall(source)
    else:
        # Compared by line, so that a failure shows one line and not megabytes.
        lines = zip(once.split(b"\n"), source.removesuffix(b"\n").split(b"\n"), strict=True)
        assert next(((got, want) for got, want in lines if got != want), None) is None


def reprint(dtype, numbers, tmp_path):
    """The literals that the printer gives for `numbers`."""
    literal = f"tensor<{dtype}, [{len(numbers)}]>([{', '.join(numbers)}])"
    text = f"program(1.3) [a = {literal}] {{ func main<ios18>() {{}} -> (); }}"
    printed = trip(text.encode(), tmp_path / dtype).decode()
    return re.search(r"\(\[(.*)\]\)", printed)[1].split(", ")


def spell(value):
    """C's %a, which is Python's hex() without the trailing zeros."""
    return re.sub(r"\.?0*p", "p", float(value).hex())


def test_every_fp16_is_printed_as_c_does(tmp_path):
    numbers = [spell(value) for value in np.arange(2**16, dtype=np.uint16).view(np.float16)]
    assert reprint("fp16", numbers, tmp_path) == numbers


@pytest.mark.parametrize(("dtype", "like"), [("fp16", np.float16), ("fp32", np.float32)])
def test_decimals_round_as_numpy_does(dtype, like, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=4000) * 10.0 ** rng.integers(-48, 42, size=4000)
    with np.errstate(over="ignore"):
        expected = [spell(value) for value in values.astype(like)]
    assert reprint(dtype, [repr(value) for value in values.tolist()], tmp_path) == expected


def test_a_decimal_is_rounded_once(tmp_path):
    # Just above the midpoint of 1 and the next fp16, but on it once rounded to a double.
    assert reprint("fp16", ["1.00048828125000000000001"], tmp_path) == ["0x1.004p+0"]
