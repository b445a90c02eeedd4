"""Published networks, converted as people do it: with stock coremltools, in fp16, and no edits.

Run as a module, it makes the folders of the models that it is given.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import skimage.data
import timm
import torch
import torchvision
import transformers
from PIL import Image
from scipy.io import wavfile

from .convert import cached, save_for_peers
from .task import Graph, Traceable

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
IOS17, IOS18 = ct.target.iOS17, ct.target.iOS18


@dataclass(frozen=True)
class Export:
    package: Any
    # What it was converted from, unless ONNX cannot express that.
    graph: Graph | None = None


def convert(
    module: Any,
    inputs: Mapping[str, Any],
    target: Any = IOS17,
    *,
    outputs: Sequence[str] = ("logits",),
    exported: bool = False,
    shapes: Mapping[str, Any] | None = None,
) -> Export:
    """`exported` takes torch.export in place of a trace, and `shapes` are of flexible inputs."""
    arguments = tuple(inputs.values())
    if exported:
        source = torch.export.export(module.eval(), arguments).run_decompositions({})
    else:
        source = torch.jit.trace(module.eval(), arguments, check_trace=False)
    types = [
        ct.TensorType(
            name,
            shape=(shapes or {}).get(name, x.shape),
            dtype=None if x.is_floating_point() else np.int32,
        )
        for name, x in inputs.items()
    ]
    package = ct.convert(
        source,
        inputs=types,
        outputs=[ct.TensorType(name) for name in outputs],
        minimum_deployment_target=target,
        skip_model_load=True,
    )
    return Export(package, Graph(module, {name: x.numpy() for name, x in inputs.items()}, outputs))


def photo(size: int, name: str = "chelsea") -> Any:
    image = Image.fromarray(getattr(skimage.data, name)())
    pixels = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR), np.float32)
    return torch.tensor(pixels).permute(2, 0, 1)[None].contiguous() / 127.5 - 1


def untrained(model: Any, size: int = 224, exported: bool = False) -> Export:
    """A network with random weights, whose batch norms have seen a few pictures."""
    for layer in model.train().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.reset_running_stats()
    model(torch.cat([photo(size, name) for name in ("chelsea", "astronaut", "coffee", "rocket")]))
    return convert(model, {"x": photo(size)}, outputs=["y"], exported=exported)


def tokens(repository: str, text: str, length: int) -> dict[str, Any]:
    encoded = transformers.AutoTokenizer.from_pretrained(repository)(
        text, padding="max_length", max_length=length, return_tensors="pt"
    )
    return {key: encoded[key].int() for key in ("input_ids", "attention_mask")}


def speech(sentence: str) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["flite", "-voice", "slt", "-t", sentence, "-o", file.name], check=True)
        sound = torch.tensor(wavfile.read(file.name)[1], dtype=torch.float32)[None]
    return (sound - sound.mean()) / sound.std()


def mobilenet_v3() -> Export:
    return untrained(torchvision.models.mobilenet_v3_large(), exported=True)


def convnext() -> Export:
    return untrained(timm.create_model("convnext_tiny", ls_init_value=0.3))


def deeplab_v3() -> Export:
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return untrained(Traceable(model, lambda x: model(x)["out"]), 512)


def vit() -> Export:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return convert(Traceable(model, lambda x: model(x).logits), {"x": photo(224)})


def detr() -> Export:
    model = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", use_pretrained_backbone=False
    )
    module = Traceable(model, lambda x: model(x).to_tuple()[:2])
    return convert(module, {"x": photo(512, "astronaut")}, outputs=["logits", "boxes"])


def distilbert() -> Export:
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repository)
    text = "A dull, overlong film, though the last ten minutes almost redeem it."
    module = Traceable(model, lambda ids, mask: model(ids, mask).logits)
    return convert(module, tokens(repository, text, 128), IOS18, exported=True)


def t5() -> Export:
    repository = "google-t5/t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(repository).eval()
    source = tokens(repository, "translate English to German: The garden is full of flowers.", 64)
    start = model.generate(**source, max_new_tokens=15, min_new_tokens=15).int()
    module = Traceable(model, lambda out, ids: model(ids, None, out, use_cache=False).logits)
    return convert(module, {"decoder_input_ids": start, "input_ids": source["input_ids"]}, IOS18)


def wav2vec2() -> Export:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    for layer in list(model.modules()):
        if hasattr(layer, "parametrizations"):
            torch.nn.utils.parametrize.remove_parametrizations(layer, "weight")
    sentence = "The quick brown fox jumps over the lazy dog and runs into the forest before morning"
    return convert(
        Traceable(model, lambda audio: model(audio).logits),
        {"audio": speech(sentence)},
        shapes={"audio": (1, ct.RangeDim(4_000, 480_000, default=16_000))},
    )


class SlicedCache(transformers.cache_utils.Cache):  # type: ignore[misc]
    """All layers' keys in one state and their values in another, updated by slices."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.past, self.keys, self.values = 0, torch.zeros(shape), torch.zeros(shape)

    def update(self, keys: Any, values: Any, layer: int, _: Any = None) -> tuple[Any, Any]:
        end = self.past + keys.shape[-2]
        self.keys[layer, :, : keys.shape[1], self.past : end, :] = keys
        self.values[layer, :, : values.shape[1], self.past : end, :] = values
        return self.keys[layer, :, :, :end, :], self.values[layer, :, :, :end, :]

    def get_seq_length(self, _: int = 0) -> int:
        return self.past


def stateful_decoder(model: Any, context: int = 2048) -> Any:
    """Flexible lengths, and the cache as state: the layout that Apple recommends."""
    config = model.config
    depth = config.hidden_size // config.num_attention_heads
    shape = (config.num_hidden_layers, 1, config.num_key_value_heads, context, depth)
    cache = SlicedCache(shape)

    def forward(ids: Any, mask: Any) -> Any:
        cache.past = mask.shape[-1] - ids.shape[-1]
        return model(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits

    module = Traceable(model, forward).eval()
    module.register_buffer("keys", cache.keys)
    module.register_buffer("values", cache.values)
    new, total = ct.RangeDim(1, context, default=1), ct.RangeDim(1, context, default=1)
    state = ct.TensorType(shape=shape, dtype=np.float16)
    return ct.convert(
        torch.jit.trace(
            module, [torch.ones(1, 2).int(), torch.zeros(1, 1, 2, 5)], check_trace=False
        ),
        inputs=[
            ct.TensorType("input_ids", shape=(1, new), dtype=np.int32),
            ct.TensorType("mask", shape=(1, 1, new, total), dtype=np.float16),
        ],
        outputs=[ct.TensorType("logits", dtype=np.float16)],
        states=[ct.StateType(state, name=name) for name in ("keys", "values")],
        minimum_deployment_target=IOS18,
        skip_model_load=True,
    )


def smollm2() -> Export:
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, torch_dtype=torch.float32)
    return Export(stateful_decoder(model))


EXPORTS: dict[str, Callable[[], Export]] = {
    make.__name__: make
    for make in (mobilenet_v3, convnext, deeplab_v3, vit, detr, distilbert, t5, wav2vec2, smollm2)
}


def folder_of(name: str) -> Path:
    """Holds model.mlpackage; also model.onnx, inputs.npz and expected.npz, if there is a graph."""

    def write(folder: Path) -> None:
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        export = EXPORTS[name]()
        folder.mkdir()
        export.package.save(str(folder / "model.mlpackage"))
        if export.graph:
            save_for_peers(export.graph, folder)

    return cached(f"{name}.stock", write)


if __name__ == "__main__":
    for given in sys.argv[1:]:
        print(folder_of(given))
