"""Converts a chat model of the SmolLM2 family."""

from typing import Any

import gguf

from ._convert import Converter, Values
from ._formats import SavedModel, unsupported
from ._metadata import STOP_STRINGS

_TEMPERATURE = 0.2  # Models this small ramble at the engine's default of 0.8.


class SmolLM2(Converter):
    """Converts a Llama model that has SmolLM2's tokenizer, with 8-bit matrices."""

    architecture = gguf.MODEL_ARCH.LLAMA
    matrix_type = gguf.GGMLQuantizationType.Q8_0

    def __init__(self, saved: SavedModel) -> None:
        super().__init__(saved)
        config = self.config
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        config.update(rope)  # Newer files keep rope_theta in there.
        is_plain_llama = (
            config.get("model_type") == "llama"
            and config.get("hidden_act", "silu") == "silu"
            and rope.get("rope_type", rope.get("type", "default")) == "default"
            and not any(map(config.get, ("attention_bias", "mlp_bias", "quantization_config")))
        )
        self._tokenizer = saved.json("tokenizer.json") if is_plain_llama else {}
        splitters = (self._tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
        if [splitter.get("type") for splitter in splitters] != ["Digits", "ByteLevel"]:
            raise unsupported(saved.source, "is safetensors, and not of the SmolLM2 family")

    def add_settings(self, writer: gguf.GGUFWriter) -> None:
        writer.add_head_count_kv(self.config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(self.config["rms_norm_eps"])
        writer.add_rope_freq_base(self.config["rope_theta"])
        generation = self.saved.json("generation_config.json")
        _add_sampling(writer, generation)
        self._add_tokenizer(writer, _as_list(generation.get("eos_token_id")))

    def adjusted(self, saved_name: str, values: Values) -> Values:
        for projection, heads in (("q_proj", "num_attention_heads"), ("k_proj", "num_key_value_heads")):
            if projection in saved_name:
                # transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
                halves = values.reshape(self.config[heads], 2, -1, values.shape[1])
                return halves.swapaxes(1, 2).reshape(values.shape)
        return values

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
        writer.add_tokenizer_pre("smollm")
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
