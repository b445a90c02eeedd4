"""Whisper transcribes a sentence that Flite speaks."""

import subprocess
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from .task import Arrays, Graph, Network, Outcome, Run, Task, Traceable, centered

SENTENCE = "The weather is very nice today."
PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
MAX_TOKENS = 24


def speak(text: str, voice: str = "rms") -> tuple[NDArray[Any], int]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "speech.wav")
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", file], check=True)
        with wave.open(str(file)) as sound:
            samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
            return samples.astype(np.float32) / 32768, sound.getframerate()


class Whisper(Task):
    name = "whisper-tiny"
    repository = "openai/whisper-tiny"
    networks = ("whisper-tiny-encoder", "whisper-tiny-decoder")
    target = "iOS18"
    palette_bits = 8
    truth = SENTENCE

    def __init__(self) -> None:
        self.processor = transformers.WhisperProcessor.from_pretrained(self.repository)
        self.tokenizer = self.processor.tokenizer
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(self.repository)
        self.mel = self.listen(*speak(SENTENCE))
        self.prompt = self.tokenizer.convert_tokens_to_ids(list(PROMPT))

    def listen(self, sound: NDArray[Any], rate: int) -> Any:
        return self.processor(sound, sampling_rate=rate, return_tensors="np").input_features

    def encode(self, mel: Any) -> Any:
        return self.model.model.encoder(mel)[0]

    def decode(self, tokens: Any, audio: Any) -> Any:
        """The next token's logits. There is no cache, so `tokens` are all those so far."""
        hidden = self.model.model.decoder(tokens, encoder_hidden_states=audio, use_cache=False)[0]
        return self.model.proj_out(hidden[:, -1])

    def network(self, name: str) -> Network:
        if name == "whisper-tiny-encoder":
            encoder = Traceable(self.model.model.encoder, self.encode)
            return Network(Graph(encoder, {"mel": self.mel}, ["audio"]))
        tokens = self.prompt + self.tokenizer.encode(SENTENCE, add_special_tokens=False)
        inputs = {
            "tokens": np.array([tokens], np.int32),
            "audio": self.encode(torch.from_numpy(self.mel)).numpy(),
        }
        graph = Graph(Traceable(self.model, self.decode), inputs, ["logits"])
        return Network(graph, flexible={"tokens": {1: self.model.config.max_target_positions}})

    def expected(self) -> Outcome:
        def run(name: str, inputs: Arrays) -> Arrays:
            arguments = map(torch.from_numpy, inputs.values())
            if name == "whisper-tiny-encoder":
                return {"audio": self.encode(*arguments).numpy()}
            return {"logits": self.decode(*arguments).numpy()}

        return self.solve(run)

    def solve(self, run: Run) -> Outcome:
        audio = run("whisper-tiny-encoder", {"mel": self.mel})["audio"]
        tokens, values = list(self.prompt), [audio]
        while tokens[-1] != self.tokenizer.eos_token_id and len(tokens) < MAX_TOKENS:
            inputs = {"tokens": np.array([tokens], np.int32), "audio": audio}
            logits = run("whisper-tiny-decoder", inputs)["logits"]
            tokens.append(int(logits.argmax()))
            values.append(centered(logits))
        return Outcome(self.tokenizer.decode(tokens, skip_special_tokens=True).strip(), values)
