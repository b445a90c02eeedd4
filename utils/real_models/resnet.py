"""ResNet-18 classifies a picture of a cat."""

from typing import Any

import skimage.data
import timm
import torch
from numpy.typing import NDArray
from PIL import Image

from .task import Graph, Network, Outcome, Run, Task, centered

IMAGENET_CATS = range(281, 286)


class ResNet(Task):
    name = "resnet18"
    repository = "timm/resnet18.a1_in1k"
    networks = ("resnet18",)
    target = "iOS16"
    palette_bits = 8
    truth = "a cat"

    def __init__(self) -> None:
        self.model = timm.create_model(f"hf_hub:{self.repository}", pretrained=True).eval()
        self.prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        self.picture = self.prepare(Image.fromarray(skimage.data.chelsea()))[None].numpy()

    def network(self, name: str) -> Network:
        return Network(Graph(self.model, {"picture": self.picture}, ["logits"]))

    def expected(self) -> Outcome:
        return classify(self.model(torch.from_numpy(self.picture)).numpy())

    def solve(self, run: Run) -> Outcome:
        return classify(run("resnet18", {"picture": self.picture})["logits"])


def classify(logits: NDArray[Any]) -> Outcome:
    best = int(logits.argmax())
    kind = "a cat" if best in IMAGENET_CATS else "no cat"
    return Outcome(f"class {best}, {kind}", [centered(logits)])
