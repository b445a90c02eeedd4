"""Gives llama.cpp a Llama checkpoint from Hugging Face, and times its calls."""

import ctypes
import tempfile
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
from numpy.typing import NDArray

from .race import THREADS, Json, median_ms

CONTEXT = 2048

llama_cpp._logger.set_verbose(False)
llama_cpp.llama_backend_init()


def write_dense(model: Any, path: Path) -> None:
    """`model` is a LlamaForCausalLM. The file has no tokenizer, since calls are given ids."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(CONTEXT)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_theta)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    # A tied output layer is not among these, and llama.cpp then shares the embedding too.
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # PyTorch rotates a head's halves against each other, and llama.cpp its neighbours.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        stored = weight.astype(np.float16) if weight.ndim == 2 else weight
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(model: Any, form: str, path: Path) -> None:
    """Every matrix takes `form`, such as Q4_0, as every one of ours is compressed."""
    if form == "F16":
        write_dense(model, path)
        return
    with tempfile.TemporaryDirectory() as scratch:
        dense = Path(scratch, "dense.gguf")
        write_dense(model, dense)
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype, options.pure = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{form}"), True
        if llama_cpp.llama_model_quantize(bytes(dense), bytes(path), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp cannot quantize to {form}")


class Model:
    def __init__(self, path: Path) -> None:
        defaults = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(path), defaults)
        if not self.model:
            raise RuntimeError(f"llama.cpp cannot open {path}")
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = CONTEXT
        options.n_threads = options.n_threads_batch = THREADS
        self.context = llama_cpp.llama_init_from_model(self.model, options)
        self.batch = llama_cpp.llama_batch_init(CONTEXT, 0, 1)
        self.cached = 0

    def close(self) -> None:
        llama_cpp.llama_batch_free(self.batch)
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self.model)

    def _load(self, ids: NDArray[Any], past: int, *, logits: bool) -> None:
        self.batch.n_tokens = len(ids) - past
        for row, position in enumerate(range(past, len(ids))):
            self.batch.token[row], self.batch.pos[row] = int(ids[position]), position
            self.batch.n_seq_id[row], self.batch.seq_id[row][0] = 1, 0
            self.batch.logits[row] = logits

    def _decode(self) -> None:
        past = self.batch.pos[0]
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, past, -1)
        if llama_cpp.llama_decode(self.context, self.batch):
            raise RuntimeError("llama.cpp cannot decode")
        self.cached = past + self.batch.n_tokens

    def time(self, ids: NDArray[Any], past: int, calls: int) -> Json:
        """A turn on the tokens after the first `past`. All turns must begin with the same ones."""
        if self.cached < past:
            self._load(ids[:past], self.cached, logits=False)
            self._decode()
        self._load(ids, past, logits=True)
        return {"ms": median_ms(self._decode, calls)}

    def logits(self) -> NDArray[Any]:
        """Those of the last call's tokens."""
        words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self.model))
        start = llama_cpp.llama_get_logits(self.context)
        return np.ctypeslib.as_array(start, (self.batch.n_tokens, words)).copy()
