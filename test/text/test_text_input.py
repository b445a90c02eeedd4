"""Text that is damaged, too large or merely saved in another way."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from support import BUILD, LONG_CHECKS, sample, tool

# Every form of the grammar, without the test's comments.
TEXT = re.sub(rb"(?m)^//.*\n", b"", Path(__file__).with_name("canonical.mil").read_bytes()).strip()
SEPARATOR = b"\n// -----\n"


def translate(tmp_path, text, *flags, status=0):
    path = tmp_path / "model.mil"
    path.write_bytes(text)
    return tool("mil-translate", path, "--export-mil", *flags, status=status, timeout=120)


def run_cases(tmp_path, cases):
    """What mil-opt prints for each case, which is nothing for a bad one, and its errors."""
    path = tmp_path / "cases.mil"
    path.write_bytes(SEPARATOR.join(cases))
    command = [BUILD / "bin/mil-opt", path, "--split-input-file", "--export-mil"]
    done = subprocess.run(command, capture_output=True, timeout=600, check=False)
    assert done.returncode in (0, 1), done.stderr[-3000:]
    return done.stdout.split(SEPARATOR), re.findall(rb"cases.mil:\d+:\d+: error: ", done.stderr)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda text: text.replace(b"\n", b"\r\n"), id="crlf"),
        pytest.param(lambda text: text.replace(b"\n", b"\r"), id="cr"),
        pytest.param(lambda text: b"\xef\xbb\xbf" + text, id="byte-order-mark"),
        pytest.param(lambda text: text.replace(b"    ", b"\t"), id="tabs"),
        pytest.param(lambda text: text + b"\n", id="final-newline"),
        pytest.param(lambda text: text.replace(b"\n", b""), id="one-line"),
        pytest.param(lambda text: text.replace(b"\n", b" \n\n"), id="blank-lines"),
        pytest.param(lambda text: text.replace(b"\n", b" // x\r\n") + b"//", id="comments"),
    ],
)
def test_ordinary_variants_read_as_the_clean_file(change, tmp_path):
    assert translate(tmp_path, change(TEXT)).stdout == TEXT.decode()


def test_every_truncation_gets_a_located_error(tmp_path):
    cases = [TEXT[:size] for size in sample(range(len(TEXT)), every=11)]
    printed, errors = run_cases(tmp_path, cases)
    assert printed == [b""] * len(cases)
    assert len(errors) == len(cases)


def test_mutants_get_an_error_or_reach_a_fixed_point(tmp_path):
    rng = random.Random(0)
    tokens = re.findall(rb"[\w.+@-]+|\s+|.", TEXT)
    words = [token for token in tokens if token[:1].isalnum()]
    cases = []
    for _ in range(5000 if LONG_CHECKS else 400):
        mutant, place = list(tokens), rng.randrange(len(tokens))
        if mutant[place] in words:
            mutant[place] = rng.choice(words)
        else:
            mutant[place] = rng.choice([b"", rng.choice(tokens), rng.randbytes(1)])
        cases.append(b"".join(mutant))

    printed, errors = run_cases(tmp_path, cases)
    accepted = [text for text in printed if text]
    assert 0 < len(accepted) < len(cases) == len(printed)
    assert len(errors) >= len(cases) - len(accepted)
    assert run_cases(tmp_path, accepted) == (accepted, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "1:1: error: expected 'program', found the end of the file"),
        (b"\0\1\2", "1:1: error: expected 'program', found the byte 0x00"),
        (b"program(1.3)\r\n{\r\n\tfunk", "3:2: error: expected 'func' or '}', found 'funk'"),
        ("program(1.3) {}".encode("utf-16"), "this text is UTF-16; save it as UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "a Git LFS pointer"),
    ],
)
def test_what_is_not_a_program_is_named(text, message, tmp_path):
    done = translate(tmp_path, text, status=1)
    assert message in done.stderr
    assert not done.stdout


def nested_types(depth):
    return b"program(1.3) { func f<ios18>(%sfp16%s x) {} -> (); }" % (
        b"tuple<" * depth,
        b">" * depth,
    )


def nested_blocks(depth):
    return b"program(1.3) { func f<ios18>() { %s%s } -> (); }" % (
        b"novel() () {\n" * depth,
        b"} -> ();\n" * depth,
    )


def nested_literals(depth):
    shape = b", ".join([b"1"] * depth)
    return b"program(1.3) [a = tensor<int32, [%s]>(%s1%s)] {}" % (shape, b"[" * depth, b"]" * depth)


@pytest.mark.parametrize("nested", [nested_types, nested_blocks, nested_literals])
def test_nesting_is_limited_and_a_flag_raises_the_limit(nested, tmp_path):
    for depth in (100, 200_000):
        message = translate(tmp_path, nested(depth), status=1).stderr
        assert re.match(r".*model.mil:\d+:\d+: error: .*limit of 64; --max-nesting", message)
    translate(tmp_path, nested(100), "--max-nesting=128")


def test_the_op_count_is_limited_and_a_flag_sets_the_limit(tmp_path):
    def program(count):
        return b'program(1.3) [a = string(";;")] { func f<ios18>() {\n%s} -> (); }' % (
            b"novel();\n" * count
        )

    translate(tmp_path, program(1024), "--max-ops=1K")
    message = translate(tmp_path, program(1025), "--max-ops=1K", status=1).stderr
    assert "model.mil:1026:8: error: the program has more ops than the limit of 1024" in message
    assert "--max-ops raises it" in translate(tmp_path, program(1_000_001), status=1).stderr
