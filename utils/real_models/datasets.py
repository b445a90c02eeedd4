"""Samples to calibrate each published model on, and others to judge it by.

`part` is 0 for the first kind and 1 for the second. No text, photograph or voice is in both.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import skimage.data
import torch
import transformers
from PIL import Image

from .minilm import MiniLm
from .resnet import ResNet
from .stock import SMOLLM2
from .task import Arrays
from .whisper import Whisper, speak

LICENCES = ("GPL-3", "MPL-2.0")
PHOTOGRAPHS = (
    ("astronaut", "coffee", "camera", "brick", "grass", "coins", "hubble_deep_field", "page"),
    ("chelsea", "rocket", "gravel", "clock"),
)
VOICES = (("slt", "awb"), ("rms",))


def manual(part: int) -> str:
    """Every other topic of Python's manual."""
    return " ".join(" ".join(topics[key] for key in sorted(topics)[part::2]).split())


def licence(part: int) -> str:
    return " ".join(Path("/usr/share/common-licenses", LICENCES[part]).read_text().split())


def sentences(part: int, count: int) -> list[str]:
    found = re.findall(r"(?<=\. )[A-Z][a-z ,]{50,160}\.", manual(part) + licence(part))
    return [found[index] for index in np.linspace(0, len(found) - 1, count).astype(int)]


def passages(part: int, count: int) -> Iterator[Arrays]:
    """Of 256 tokens each: three quarters from the manual, and a quarter from a licence."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    mask = np.triu(np.full((1, 1, 256, 256), -np.inf, np.float16), 1)
    for text, share in ((manual(part), count * 3 // 4), (licence(part), count // 4)):
        ids = np.array(tokenizer.backend_tokenizer.encode(text).ids, np.int32)
        for start in np.linspace(0, len(ids) - 256, share).astype(int):
            yield {"input_ids": ids[None, start : start + 256], "mask": mask}


def crops(task: ResNet, part: int, count: int) -> Iterator[Arrays]:
    dice, names = np.random.default_rng(part), PHOTOGRAPHS[part]
    for index in range(count):
        whole = Image.fromarray(getattr(skimage.data, names[index % len(names)])()).convert("RGB")
        side = int(min(whole.size) * dice.uniform(0.4, 1))
        left, top = (int(dice.integers(0, extent - side + 1)) for extent in whole.size)
        yield {
            "picture": task.prepare(whole.crop((left, top, left + side, top + side)))[None].numpy()
        }


def paragraphs(task: MiniLm, part: int, count: int) -> Iterator[Arrays]:
    found = sentences(part, 4 * count)
    for index in range(count):
        yield task.tokenize(" ".join(found[4 * index : 4 * index + 4]))


def speeches(task: Whisper, part: int, count: int) -> Iterator[tuple[Arrays, Arrays]]:
    """For the encoder, and for the decoder partway through the same speech."""
    dice, found = np.random.default_rng(part), sentences(part, 2 * count)
    for index in range(count):
        text = " ".join(found[2 * index : 2 * index + 2])
        mel = task.listen(*speak(text, VOICES[part][index % len(VOICES[part])]))
        words = task.tokenizer.encode(" " + text, add_special_tokens=False)
        tokens = task.prompt + words[: dice.integers(len(words) // 2, len(words) + 1)]
        audio = task.encode(torch.from_numpy(mel)).numpy()
        yield {"mel": mel}, {"tokens": np.array([tokens], np.int32), "audio": audio}
