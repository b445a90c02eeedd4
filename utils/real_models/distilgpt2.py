"""DistilGPT2 continues a prompt greedily, with its key-value cache as state."""

from typing import Any

import numpy as np
import torch
import transformers

from .task import Arrays, Graph, Network, Outcome, Run, Task, Traceable, centered

PROMPT = "The best way to learn a new language is"
NEW_TOKENS = 8
CONTEXT = 128
TYPICAL_PAST = 63


class Stateful(torch.nn.Module):  # type: ignore[misc]
    """Writes the new keys and values into buffers, where the shape of the mask says they go."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        config = model.config
        self.heads, self.depth = config.n_head, config.n_embd // config.n_head
        for name in ("key_cache", "value_cache"):
            self.register_buffer(
                name, torch.zeros(config.n_layer, 1, self.heads, CONTEXT, self.depth)
            )

    def forward(self, tokens: Any, mask: Any) -> Any:
        body = self.model.transformer
        end = mask.shape[-1]
        begin = end - tokens.shape[-1]
        x = body.wte(tokens) + body.wpe.weight[begin:end]
        for layer, block in enumerate(body.h):
            query, key, value = (
                part.reshape(1, -1, self.heads, self.depth).transpose(1, 2)
                for part in block.attn.c_attn(block.ln_1(x)).chunk(3, dim=2)
            )
            self.key_cache[layer, :, :, begin:end] = key
            self.value_cache[layer, :, :, begin:end] = value
            attended = torch.nn.functional.scaled_dot_product_attention(
                query, self.key_cache[layer, :, :, :end], self.value_cache[layer, :, :, :end], mask
            )
            x = x + block.attn.c_proj(attended.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        return self.model.lm_head(body.ln_f(x[:, -1]))


def step_inputs(tokens: list[int], past: int) -> Arrays:
    mask = np.triu(np.full((len(tokens), past + len(tokens)), -np.inf, np.float32), past + 1)
    return {"tokens": np.array([tokens], np.int32), "mask": mask[None, None]}


class DistilGpt2(Task):
    name = "distilgpt2"
    repository = "distilbert/distilgpt2"
    networks = ("distilgpt2",)
    target = "iOS18"
    palette_bits = 8

    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(self.repository)
        self.prompt = self.tokenizer.encode(PROMPT)

    def step_without_state(self, tokens: Any, *past: Any) -> Any:
        output = self.model(tokens, past_key_values=tuple(zip(past[::2], past[1::2], strict=True)))
        return output.logits[:, -1], *(x for layer in output.past_key_values for x in layer)

    def network(self, name: str) -> Network:
        *earlier, token = (self.prompt * CONTEXT)[: TYPICAL_PAST + 1]
        layers = self.model(torch.tensor([earlier])).past_key_values
        past = [x.numpy() for layer in layers for x in layer]
        padding = [(0, 0)] * 3 + [(0, CONTEXT - TYPICAL_PAST), (0, 0)]
        inputs = step_inputs([token], TYPICAL_PAST)
        return Network(
            Graph(Stateful(self.model), inputs, ["logits"]),
            flexible={"tokens": {1: CONTEXT}, "mask": {2: CONTEXT, 3: CONTEXT}},
            states={
                "key_cache": np.pad(np.stack(past[::2]), padding),
                "value_cache": np.pad(np.stack(past[1::2]), padding),
            },
            stateless=Graph(
                Traceable(self.model, self.step_without_state),
                {"tokens": inputs["tokens"]} | {f"past{i}": x for i, x in enumerate(past)},
                ["logits", *(f"present{i}" for i in range(len(past)))],
            ),
        )

    def expected(self) -> Outcome:
        output = self.model.generate(
            **self.tokenizer(PROMPT, return_tensors="pt"),
            do_sample=False,
            max_new_tokens=NEW_TOKENS,
            pad_token_id=self.tokenizer.eos_token_id,
            output_logits=True,
            return_dict_in_generate=True,
        )
        text = self.tokenizer.decode(output.sequences[0])
        return Outcome(text, [centered(logits.numpy()) for logits in output.logits])

    def solve(self, run: Run) -> Outcome:
        tokens, values, past = list(self.prompt), [], 0
        states: Arrays = {}
        for _ in range(NEW_TOKENS):
            states = run("distilgpt2", step_inputs(tokens[past:], past) | states)
            logits = states.pop("logits")
            past = len(tokens)
            tokens.append(int(logits.argmax()))
            values.append(centered(logits))
        return Outcome(self.tokenizer.decode(tokens), values)
