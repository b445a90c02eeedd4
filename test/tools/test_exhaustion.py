"""Running out of memory, stack or readers ends a tool with a message and exit code 1."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

from support import BUILD

TOOLS = {"mil-translate": "--export-mil", "mil-opt": "--export-mil", "mil-run": "--random-inputs"}
RELU = "program(1.3) { func main<ios18>(fp32 x) { fp32 y = relu(x = x); } -> (y); }"


def start(name, *arguments, **options):
    command = [BUILD / "bin" / name, TOOLS[name], *arguments]
    options = {"stderr": subprocess.PIPE} | options
    done = subprocess.run(command, text=True, timeout=120, check=False, **options)
    return done.returncode, done.stderr


def limit(kind, size):
    return lambda: resource.setrlimit(kind, (size, size))


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("name", TOOLS)
def test_out_of_memory(name):
    with Path("/dev/zero").open() as endless:
        result = start(name, "-", stdin=endless, preexec_fn=limit(resource.RLIMIT_AS, 1 << 30))
    assert result == (1, f"{name}: error: out of memory\n")


def test_no_room_for_threads():
    memory = limit(resource.RLIMIT_AS, 1 << 30)
    status, message = start("mil-run", "-", "--threads=1024", input=RELU, preexec_fn=memory)
    assert status == 0 or (status, "error: " in message) == (1, True)


@pytest.mark.parametrize("name", TOOLS)
def test_out_of_stack(name):
    text = "program(1.3) { func f<ios18>(" + "tuple<" * 100_000
    stack = limit(resource.RLIMIT_STACK, 1 << 20)
    status, message = start(name, "-", "--max-nesting=1M", input=text, preexec_fn=stack)
    assert (status, message.split(";")[0]) == (1, f"{name}: error: out of stack")


@pytest.mark.parametrize("name", TOOLS)
@pytest.mark.parametrize("argument", ["-", "--help"])
def test_nobody_reads_the_output(name, argument, closed_pipe):
    message = f"{name}: error: cannot write to standard output: Broken pipe\n"
    assert start(name, argument, input=RELU, stdout=closed_pipe) == (1, message)


@pytest.mark.parametrize("name", TOOLS)
def test_nobody_reads_the_errors(name, closed_pipe):
    assert start(name, "-", input="program", stderr=closed_pipe)[0] == 1
