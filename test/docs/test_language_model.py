"""Follows docs/language-model.md, with a small model in place of its export."""

import numpy as np

from support.containers import translate
from support.decoder import VOCABULARY, Decoder
from support.guides import follow


def test_the_guide_generates_what_numpy_does(tmp_path):
    decoder = Decoder(capacity=2048, layers=3)
    translate(decoder.program().save(tmp_path / "llm.mlmodelc"), tmp_path / "llm.mlpackage")
    prompt = list(np.random.default_rng(0).integers(0, VOCABULARY, 70))
    np.save(tmp_path / "prompt.npy", prompt)

    tokens = follow("language-model.md", tmp_path)["tokens"]

    expected = decoder.logits(prompt + tokens[:-1])[len(prompt) - 1 :].argmax(axis=1)
    assert tokens == expected.tolist()
    assert len(tokens) == 40
    assert len(set(tokens)) > 10
