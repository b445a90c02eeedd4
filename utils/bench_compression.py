#!/usr/bin/env python3
"""Compresses one package with mil-opt and with coremltools, and prints their errors and times.

Each time covers loading, compressing and saving. coremltools decompresses both results, so it also
checks that it reads ours.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
from coremltools.converters.mil import Builder as mb
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
Palettes, Scales = cto.OpPalettizerConfig, cto.OpLinearQuantizerConfig
SETTINGS = {
    "--mil-palettize=bits=4": Palettes(nbits=4),
    "--mil-palettize=bits=6": Palettes(nbits=6),
    "--mil-palettize=bits=8": Palettes(nbits=8),
    "--mil-palettize=bits=4 group-size=16": Palettes(
        nbits=4, granularity="per_grouped_channel", group_size=16
    ),
    "--mil-quantize=bits=8": Scales(dtype="int8"),
    "--mil-quantize=bits=8 symmetric=0": Scales(dtype="int8", mode="linear"),
    "--mil-quantize=bits=4 block-size=32": Scales(
        dtype="int4", granularity="per_block", block_size=32
    ),
}


def make_package(path: Path, layers: int, width: int) -> None:
    """A chain of products, with fp16 weights whose tails are heavy like those of trained ones."""
    rng = np.random.default_rng(0)

    def chain(x: Any) -> Any:
        for _ in range(layers):
            weight = rng.standard_t(6, (width, width)) / np.sqrt(width)
            x = mb.linear(x=x, weight=weight.astype(np.float32))
        return x

    program = mb.program([mb.TensorSpec((1, width))], opset_version=ct.target.iOS18)(chain)
    model = ct.convert(program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)
    model.save(str(path))


def load(path: Path) -> Any:
    return ct.models.MLModel(str(path), skip_model_load=True)


def dense_weights(path: Path) -> NDArray[np.float64]:
    weights = cto.get_weights_metadata(cto.decompress_weights(load(path))).values()
    return np.concatenate([w.val.ravel() for w in weights if w.val.ndim > 1]).astype(np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        dense, ours, theirs = (Path(scratch, f"{n}.mlpackage") for n in ("dense", "ours", "theirs"))
        make_package(dense, args.layers, args.width)
        original = dense_weights(dense)
        print("| setting | error | coremltools | seconds | coremltools |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for flag, config in SETTINGS.items():
            start = time.perf_counter()
            subprocess.check_output([args.bin / "mil-opt", dense, flag, "-o", ours])
            middle = time.perf_counter()
            is_palette = isinstance(config, Palettes)
            compress = cto.palettize_weights if is_palette else cto.linear_quantize_weights
            compress(load(dense), cto.OptimizationConfig(global_config=config)).save(str(theirs))
            end = time.perf_counter()
            errors = [
                np.linalg.norm(dense_weights(path) - original) / np.linalg.norm(original)
                for path in (ours, theirs)
            ]
            print(
                f"| `{flag}` | {errors[0]:.6f} | {errors[1]:.6f} "
                f"| {middle - start:.2f} | {end - middle:.2f} |"
            )


if __name__ == "__main__":
    main()
