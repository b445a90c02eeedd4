"""MiniLM embeds sentences of several lengths, and pairs those that mean the same."""

from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from .task import Arrays, Graph, Network, Outcome, Run, Task, Traceable

SENTENCES = (
    "Rain.",
    "The compiler turns a program into machine code.",
    "Take an umbrella, because the forecast promises heavy showers from noon until late at night.",
    "Source text is parsed, checked for types, optimized in many small steps, and at last "
    "translated to instructions that the processor can run, which a linker then joins with the "
    "libraries that they call.",
)
TYPICAL_LENGTH = 128


class MiniLm(Task):
    name = "minilm"
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    networks = ("minilm",)
    target = "iOS17"
    palette_bits = 6
    truth = "nearest sentences 2 3 0 1"

    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)
        self.model = transformers.AutoModel.from_pretrained(
            self.repository, attn_implementation="eager"
        )

    def embed(self, input_ids: Any, attention_mask: Any) -> Any:
        tokens = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        mask = attention_mask.unsqueeze(-1).float()
        return torch.nn.functional.normalize((tokens * mask).sum(1) / mask.sum(1), dim=1)

    def tokenize(self, text: str, **options: Any) -> Arrays:
        tokens = self.tokenizer(text, return_tensors="np", **options)
        return {name: tokens[name].astype(np.int32) for name in ("input_ids", "attention_mask")}

    def samples(self) -> list[Arrays]:
        # Padding some of them puts the mask to work.
        return [
            self.tokenize(text, padding=True, pad_to_multiple_of=16 if i == 2 else None)
            for i, text in enumerate(SENTENCES)
        ]

    def network(self, name: str) -> Network:
        inputs = self.tokenize(" ".join(SENTENCES * 2), truncation=True, max_length=TYPICAL_LENGTH)
        graph = Graph(Traceable(self.model, self.embed), inputs, ["embedding"])
        return Network(graph, flexible={name: {1: 512} for name in inputs})

    def expected(self) -> Outcome:
        return pair(
            [self.embed(*map(torch.from_numpy, x.values())).numpy() for x in self.samples()]
        )

    def solve(self, run: Run) -> Outcome:
        return pair([run("minilm", inputs)["embedding"] for inputs in self.samples()])


def pair(embeddings: list[NDArray[Any]]) -> Outcome:
    rows = np.concatenate(embeddings).astype(np.float64)
    similarity = rows @ rows.T
    np.fill_diagonal(similarity, -1)
    return Outcome(f"nearest sentences {' '.join(map(str, similarity.argmax(1)))}", embeddings)
