"""Converts a chat model of the SmolLM2 or the SmolLM3 family."""

from dataclasses import dataclass
from typing import Any

import gguf

from ._convert import Converter, Rows
from ._formats import SavedModel, unsupported
from ._metadata import STOP_STRINGS

_TEMPERATURE = 0.2  # Models this small ramble at the engine's default of 0.8.


@dataclass(frozen=True)
class _Family:
    """One generation of SmolLM, and how llama.cpp runs it."""

    architecture: gguf.MODEL_ARCH
    splitters: list[str]
    """The types of the steps in tokenizer.json that split a text into words."""
    pre_tokenizer: str
    """llama.cpp's name for those steps."""


_FAMILIES = {
    "llama": _Family(gguf.MODEL_ARCH.LLAMA, ["Digits", "ByteLevel"], "smollm"),
    "smollm3": _Family(gguf.MODEL_ARCH.SMOLLM3, ["Split", "ByteLevel"], "llama-bpe"),
}
"""By the `model_type` in config.json."""


class SmolLM(Converter):
    """Converts a SmolLM2 or a SmolLM3, with 8-bit matrices."""

    matrix_type = gguf.GGMLQuantizationType.Q8_0

    def __init__(self, saved: SavedModel) -> None:
        super().__init__(saved)
        # Newer files keep rope_theta in there.
        self.config.update(self.config.get("rope_scaling") or self.config.get("rope_parameters") or {})
        family = _FAMILIES.get(self.config.get("model_type"))
        self._tokenizer = saved.json("tokenizer.json") if family else {}
        splitters = (self._tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
        if not family or [splitter.get("type") for splitter in splitters] != family.splitters:
            raise unsupported(saved.source, "is safetensors, and neither a SmolLM2 nor a SmolLM3")
        if setting := _unconverted_setting(self.config):
            raise unsupported(saved.source, f"changes {setting} in config.json, which is not converted here")
        self.architecture = family.architecture
        self._pre_tokenizer = family.pre_tokenizer

    def add_settings(self, writer: gguf.GGUFWriter) -> None:
        writer.add_head_count_kv(self.config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(self.config["rms_norm_eps"])
        writer.add_rope_freq_base(self.config["rope_theta"])
        generation = self.saved.json("generation_config.json")
        _add_sampling(writer, generation)
        self._add_tokenizer(writer, _as_list(generation.get("eos_token_id")))

    def reordered(self, saved_name: str, rows: Rows) -> Rows:
        for projection, heads in (("q_proj", "num_attention_heads"), ("k_proj", "num_key_value_heads")):
            if projection in saved_name:
                # transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
                halves = rows.reshape(self.config[heads], 2, -1, rows.shape[1])
                return halves.swapaxes(1, 2).reshape(rows.shape)
        return rows

    def _add_tokenizer(self, writer: gguf.GGUFWriter, end_ids: list[int]) -> None:
        """Write the vocabulary, the tokens that start and end a reply, and the chat template."""
        added = self._tokenizer["added_tokens"]
        merges = self._tokenizer["model"]["merges"]
        ids = {**self._tokenizer["model"]["vocab"], **{token["content"]: token["id"] for token in added}}
        tokens = [f"[PAD{id}]" for id in range(self.config["vocab_size"])]
        types = [gguf.TokenType.UNUSED] * len(tokens)
        for token, id in ids.items():
            tokens[id] = token
            types[id] = gguf.TokenType.NORMAL
        for token in added:
            types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED

        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self._pre_tokenizer)
        writer.add_token_list(tokens)
        writer.add_token_types(types)
        writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
        writer.add_add_bos_token(False)

        settings = self.saved.json("tokenizer_config.json")
        start = settings.get("bos_token")
        end = settings.get("eos_token")
        if start:
            writer.add_bos_token_id(ids[_text(start)])
        # GGUF has three places for tokens that end a reply.
        places = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
        ends = dict.fromkeys([ids[_text(end)], *end_ids] if end else end_ids)
        for add, id in zip(places, ends, strict=False):
            add(id)
        if template := self.saved.text("chat_template.jinja") or settings.get("chat_template"):
            writer.add_chat_template(template)


def _unconverted_setting(config: dict[str, Any]) -> str | None:
    """The first setting in config.json that the engine would not follow, and so give other replies."""
    for setting in ("attention_bias", "mlp_bias", "quantization_config", "use_sliding_window"):
        if config.get(setting):
            return setting
    if config.get("hidden_act", "silu") != "silu":
        return "hidden_act"
    if config.get("rope_type", config.get("type", "default")) != "default":
        return "rope_scaling"
    # The engine leaves positions out of every fourth layer of a SmolLM3, whatever the file says.
    uses_rope = config.get("no_rope_layers") or []
    if any(bool(uses) != (layer % 4 != 0) for layer, uses in enumerate(uses_rope, 1)):
        return "no_rope_layers"
    return None if config.get("no_rope_layer_interval", 4) == 4 else "no_rope_layer_interval"


def _add_sampling(writer: gguf.GGUFWriter, generation: dict[str, Any]) -> None:
    """Write the sampling defaults and stop strings of the model's generation_config.json."""
    given = {key: value for key, value in generation.items() if value is not None}
    is_greedy = given.get("do_sample") is False
    writer.add_sampling_temp(0.0 if is_greedy else given.get("temperature", _TEMPERATURE))
    for key, add in (
        ("top_k", writer.add_sampling_top_k),
        ("top_p", writer.add_sampling_top_p),
        ("min_p", writer.add_sampling_min_p),
        ("repetition_penalty", writer.add_sampling_penalty_repeat),
    ):
        if key in given:
            add(given[key])
    if stops := _as_list(given.get("stop_strings")):
        writer.add_array(STOP_STRINGS, stops)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _text(token: Any) -> Any:
    return token if isinstance(token, str) else token["content"]
