"""Published networks, converted as people do it: with stock coremltools, in fp16, and no edits."""

from collections.abc import Callable, Mapping
from typing import Any

import coremltools as ct
import numpy as np
import timm
import torch
import torchvision
import transformers

from .task import Traceable

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
IOS17, IOS18 = ct.target.iOS17, ct.target.iOS18


def convert(
    module: Any,
    inputs: Mapping[str, Any],
    target: Any = IOS17,
    *,
    exported: bool = False,
    shapes: Mapping[str, Any] | None = None,
) -> Any:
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
    return ct.convert(source, inputs=types, minimum_deployment_target=target, skip_model_load=True)


def picture(size: int) -> dict[str, Any]:
    return {"x": torch.rand(1, 3, size, size)}


def tokens(length: int) -> Any:
    return torch.ones(1, length, dtype=torch.int32)


def mobilenet_v3() -> Any:
    return convert(torchvision.models.mobilenet_v3_large(), picture(224), exported=True)


def convnext() -> Any:
    return convert(timm.create_model("convnext_tiny", ls_init_value=0.3), picture(224))


def vit() -> Any:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return convert(Traceable(model, lambda x: model(x).logits), picture(224))


def detr() -> Any:
    model = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", use_pretrained_backbone=False
    )
    return convert(Traceable(model, lambda x: model(x).to_tuple()[:2]), picture(512))


def distilbert() -> Any:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    module = Traceable(model, lambda ids, mask: model(ids, mask).logits)
    return convert(module, {"ids": tokens(128), "mask": tokens(128)}, IOS18, exported=True)


def t5() -> Any:
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    module = Traceable(model, lambda out, ids: model(ids, None, out, use_cache=False).logits)
    return convert(module, {"out": tokens(16), "ids": tokens(64)}, IOS18)


def wav2vec2() -> Any:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    for layer in list(model.modules()):
        if hasattr(layer, "parametrizations"):
            torch.nn.utils.parametrize.remove_parametrizations(layer, "weight")
    return convert(
        Traceable(model, lambda audio: model(audio).logits),
        {"audio": torch.rand(1, 16_000)},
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
        torch.jit.trace(module, [tokens(2), torch.zeros(1, 1, 2, 5)], check_trace=False),
        inputs=[
            ct.TensorType("input_ids", shape=(1, new), dtype=np.int32),
            ct.TensorType("mask", shape=(1, 1, new, total), dtype=np.float16),
        ],
        outputs=[ct.TensorType("logits", dtype=np.float16)],
        states=[ct.StateType(state, name=name) for name in ("keys", "values")],
        minimum_deployment_target=IOS18,
        skip_model_load=True,
    )


def smollm2() -> Any:
    return stateful_decoder(
        transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, torch_dtype=torch.float32)
    )


EXPORTS: dict[str, Callable[[], Any]] = {
    export.__name__: export
    for export in (mobilenet_v3, convnext, vit, detr, distilbert, t5, wav2vec2, smollm2)
}
