"""Writes evenly spaced numbers: sample.py OUT.npz x=2x8:LOW:HIGH ..."""

import sys

import numpy as np

arrays = {}
for entry in sys.argv[2:]:
    name, _, recipe = entry.partition("=")
    extents, low, high = recipe.split(":")
    shape = [int(extent) for extent in extents.split("x")]
    count = int(np.prod(shape))
    numbers = [float(low)] * count if low == high else np.linspace(float(low), float(high), count)
    arrays[name] = np.float32(numbers).reshape(shape)
np.savez(sys.argv[1], **arrays)
