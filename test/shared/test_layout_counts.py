"""What the attention and transpose passes leave in the reference models, read without weights."""

import math
import re
from collections import Counter

import pytest

from support import SHARED, tool

pytestmark = pytest.mark.shared

MODELS = ["asr-decoder", "audio-encoder", "hybrid-llm", "tts-decoder", "whisper-encoder"]
COPYING = ["concat", "gather", "pad", "slice_by_index", "split", "stack", "tile"]


def rewritten(model, *flags):
    return tool("mil-opt", SHARED / "models" / f"{model}.mil", *flags, "--export-mil").stdout


def ops_by_function(text):
    parts = re.split(r"func (\w+)<", text)[1:]
    kinds = [Counter(re.findall(r"^[^(]* = (\w+)\(", body, re.MULTILINE)) for body in parts[1::2]]
    return dict(zip(parts[::2], kinds, strict=True))


def blobs(text):
    return set(re.findall(r"offset = [^(]*\((\d+)\)", text))


def test_few_transposes_remain():
    remaining = 0
    for model in MODELS:
        source = (SHARED / "models" / f"{model}.mil").read_text()
        result = rewritten(model, "--mil-fold-transposes")
        before, after = ops_by_function(source)["main"], ops_by_function(result)["main"]
        remaining += after["transpose"]
        assert all(after[kind] <= before[kind] for kind in COPYING)
        assert blobs(result) <= blobs(source)
    assert remaining <= 25


@pytest.mark.parametrize("flags", [[], ["--mil-split-attention=query-tile=3 key-tile=600"]])
def test_per_head_einsums_become_one_attention_a_layer(flags):
    functions = ops_by_function(rewritten("hybrid-llm", *flags, "--mil-merge-attention"))
    counts = [(ops["scaled_dot_product_attention"], ops["einsum"]) for ops in functions.values()]
    assert counts == [(4, 0)] * 3


def test_scores_fit_the_limit_and_merge_again():
    split = "--mil-split-attention=max-score-bytes=4194304"
    shapes = re.findall(r"\[([\d, ]+)\]> \w+ = softmax", rewritten("whisper-encoder", split))
    assert max(2 * math.prod(map(int, shape.split(","))) for shape in shapes) <= 4194304
    ops = ops_by_function(rewritten("whisper-encoder", split, "--mil-merge-attention"))["main"]
    assert (ops["softmax"], ops["matmul"], ops["concat"]) == (32, 64, 0)
