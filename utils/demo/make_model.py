"""Writes attention.mlmodelc, the demo model: PYTHONPATH=test python utils/demo/make_model.py

It is one block of self-attention, spelled as an export from PyTorch is, with seeded weights in
4-bit palettes.
"""

from pathlib import Path

import numpy as np

from support import Packed, Program, Type, Value

TOKENS, HEADS, HEAD_WIDTH = 32, 4, 16
WIDTH = HEADS * HEAD_WIDTH


def build() -> Program:
    rng = np.random.default_rng(0)
    p = Program()
    hidden = Type("fp16", (1, TOKENS, WIDTH))
    by_token = Type("fp16", (1, TOKENS, HEADS, HEAD_WIDTH))
    by_head = Type("fp16", (1, HEADS, TOKENS, HEAD_WIDTH))
    pairs = Type("fp16", (1, HEADS, TOKENS, TOKENS))
    swap = [0, 2, 1, 3]

    def project(name: str, x: Value) -> Value:
        palette = np.sort(rng.normal(0, WIDTH**-0.5, 16)).astype(np.float16)
        weight = p.op(
            "constexpr_lut_to_dense",
            Type("fp16", (WIDTH, WIDTH)),
            name=f"{name}_weight",
            indices=Packed("uint4", rng.integers(16, size=(WIDTH, WIDTH))),
            lut=palette.reshape(1, 1, 16, 1),
        )
        bias = p.const(rng.normal(0, 0.1, WIDTH).astype(np.float16), f"{name}_bias", blob=True)
        return p.op("linear", hidden, name=name, x=x, weight=weight, bias=bias)

    def heads(name: str, x: Value) -> Value:
        split = p.op(
            "reshape", by_token, name=f"{name}_split", x=project(name, x), shape=by_token.shape
        )
        return p.op("transpose", by_head, name=f"{name}_heads", x=split, perm=swap)

    x = p.input("x", hidden)
    normed = p.op("layer_norm", hidden, name="normed", x=x, axes=[-1], epsilon=np.float16(1e-5))
    q, k, v = (heads(name, normed) for name in "qkv")
    scores = p.op("matmul", pairs, name="scores", x=q, y=k, transpose_x=False, transpose_y=True)
    scaled = p.op("mul", pairs, name="scaled", x=scores, y=np.float16(HEAD_WIDTH**-0.5))
    probs = p.op("softmax", pairs, name="probs", x=scaled, axis=-1)
    mixed = p.op("matmul", by_head, name="mix", x=probs, y=v, transpose_x=False, transpose_y=False)
    mixed = p.op("transpose", by_token, name="mix_tokens", x=mixed, perm=swap)
    mixed = p.op("reshape", hidden, name="mix_joined", x=mixed, shape=hidden.shape)
    p.output(p.op("add", hidden, name="y", x=x, y=project("out", mixed)))
    return p


if __name__ == "__main__":
    build().save(Path(__file__).with_name("attention.mlmodelc"))
