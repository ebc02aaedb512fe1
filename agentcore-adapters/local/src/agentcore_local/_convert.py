"""Writes a SmolLM2-family model as GGUF, a tensor at a time, so that it needs little memory."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (importing it lets NumPy read bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from agentcore import ModelError

from ._formats import SmolLM2
from ._progress import ProgressBar

_TEMPERATURE = 0.2  # Models this small lose the thread at the engine's default of 0.8.


@dataclass(frozen=True)
class _Tensor:
    file: Path
    name: str
    shape: list[int]

    @property
    def kind(self) -> gguf.GGMLQuantizationType:
        return gguf.GGMLQuantizationType.Q8_0 if len(self.shape) == 2 else gguf.GGMLQuantizationType.F32

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.shape, self.kind)


def write_gguf(model: SmolLM2, target: Path) -> None:
    """Write the model to `target`, with its matrices quantized to 8 bits."""
    try:
        with closing(gguf.GGUFWriter(target, "llama")) as writer:
            _add_settings(writer, model)
            _add_tokenizer(writer, model)
            _write_tensors(writer, model)
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"{model.source} could not be converted ({type(error).__name__}: {error}). "
            f"Its files in {model.weights[0].parent} may be damaged or cut short: fetch them again."
        ) from error


def _add_settings(writer: gguf.GGUFWriter, model: SmolLM2) -> None:
    config = model.config
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_sampling_temp(_TEMPERATURE)


def _add_tokenizer(writer: gguf.GGUFWriter, model: SmolLM2) -> None:
    added, merges = model.tokenizer["added_tokens"], model.tokenizer["model"]["merges"]
    ids = {**model.tokenizer["model"]["vocab"], **{token["content"]: token["id"] for token in added}}
    tokens = [f"[PAD{id}]" for id in range(model.config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for token, id in ids.items():
        tokens[id], types[id] = token, gguf.TokenType.NORMAL
    for token in added:
        types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_add_bos_token(False)
    for setting, add in (("bos_token", writer.add_bos_token_id), ("eos_token", writer.add_eos_token_id)):
        if token := model.tokenizer_config.get(setting):
            add(ids[token if isinstance(token, str) else token["content"]])
    if model.chat_template:
        writer.add_chat_template(model.chat_template)


def _write_tensors(writer: gguf.GGUFWriter, model: SmolLM2) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config["num_hidden_layers"])
    tensors = [tensor for file in model.weights for tensor in _list_tensors(file)]
    for tensor in tensors:
        name = names[tensor.name.removesuffix(".weight")] + ".weight"
        size = math.prod(tensor.byte_shape)
        writer.add_tensor_info(name, tensor.byte_shape, np.dtype(np.uint8), size, tensor.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    with ProgressBar(tensors, desc=f"Converting {model.source}, once", unit="tensor") as progress:
        for tensor in progress:
            writer.write_tensor_data(gguf.quantize(_read(tensor, model), tensor.kind))


def _list_tensors(file: Path) -> list[_Tensor]:
    with safe_open(file, "numpy") as weights:
        names = weights.keys()
        return [_Tensor(file, name, weights.get_slice(name).get_shape()) for name in names]


def _read(tensor: _Tensor, model: SmolLM2) -> NDArray[np.float32]:
    with safe_open(tensor.file, "numpy") as weights:
        values: NDArray[np.float32] = weights.get_tensor(tensor.name).astype(np.float32)
    for projection, heads in (("q_proj", "num_attention_heads"), ("k_proj", "num_key_value_heads")):
        if projection in tensor.name:
            # transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
            halves = values.reshape(model.config[heads], 2, -1, values.shape[1])
            return halves.swapaxes(1, 2).reshape(values.shape)
    return values
