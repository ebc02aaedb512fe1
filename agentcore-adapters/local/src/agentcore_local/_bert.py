"""Converts a BERT embedding model, with what sentence-transformers saves beside it."""

from base64 import b64decode
from typing import Any

import gguf

from . import _metadata
from ._convert import Converter
from ._formats import SavedModel, unsupported

_POOLINGS = {
    "mean": gguf.PoolingType.MEAN,
    "mean_tokens": gguf.PoolingType.MEAN,
    "cls": gguf.PoolingType.CLS,
    "cls_token": gguf.PoolingType.CLS,
    "lasttoken": gguf.PoolingType.LAST,
}


class Bert(Converter):
    """Converts an embedding model of the BERT family, with 16-bit matrices."""

    architecture = gguf.MODEL_ARCH.BERT
    matrix_type = gguf.GGMLQuantizationType.F16

    def __init__(self, saved: SavedModel) -> None:
        super().__init__(saved)
        is_plain_bert = (
            self.config.get("model_type") == "bert"
            and self.config.get("hidden_act", "gelu") == "gelu"
            and self.config.get("position_embedding_type", "absolute") == "absolute"
        )
        self._tokenizer = saved.json("tokenizer.json") if is_plain_bert else {}
        if "vocab" not in self._tokenizer.get("model", ()) or "merges" in self._tokenizer["model"]:
            raise unsupported(saved.source, "is safetensors, and not an embedding model of the BERT family")
        self._steps = {str(step.get("type")).split(".")[-1] for step in saved.json("modules.json", list)}
        if others := self._steps - {"Transformer", "Pooling", "Normalize"}:
            raise unsupported(saved.source, f"has a {min(others)} step, which is not converted here")
        self._pooling = _pooling(saved)

    def keeps(self, saved_name: str) -> bool:
        is_weight = saved_name.endswith((".weight", ".bias"))
        return is_weight and saved_name.removeprefix("bert.").startswith(("embeddings.", "encoder."))

    def add_settings(self, writer: gguf.GGUFWriter) -> None:
        writer.add_layer_norm_eps(self.config["layer_norm_eps"])
        writer.add_token_type_count(self.config["type_vocab_size"])
        writer.add_causal_attention(False)
        writer.add_pooling_type(self._pooling)
        writer.add_bool(_metadata.NORMALIZE, "Normalize" in self._steps or not self._steps)
        if length := self.saved.json("sentence_bert_config.json").get("max_seq_length"):
            writer.add_uint32(_metadata.MAX_LENGTH, length)
        prompts = self.saved.json("config_sentence_transformers.json").get("prompts") or {}
        writer.add_string(_metadata.QUERY_PREFIX, prompts.get("query", ""))
        writer.add_string(_metadata.DOCUMENT_PREFIX, prompts.get("document") or prompts.get("passage", ""))
        self._add_tokenizer(writer)

    def _add_tokenizer(self, writer: gguf.GGUFWriter) -> None:
        """Write the vocabulary, which is WordPiece or Unigram, and the special tokens."""
        model = self._tokenizer["model"]
        normalizer = self._tokenizer["normalizer"]
        size = self.config["vocab_size"]
        tokens = [f"[PAD{id}]" for id in range(size)]
        types = [gguf.TokenType.UNUSED] * size
        if isinstance(model["vocab"], dict):
            for token, id in _add_wordpiece(writer, model, normalizer).items():
                tokens[id] = token
                types[id] = gguf.TokenType.NORMAL
        else:
            for id, token in enumerate(_add_unigram(writer, model, normalizer, size)):
                tokens[id] = token
                types[id] = gguf.TokenType.NORMAL
        for token in self._tokenizer["added_tokens"]:
            if token["special"]:
                tokens[token["id"]] = token["content"]
                types[token["id"]] = gguf.TokenType.CONTROL
        writer.add_token_list(tokens)
        writer.add_token_types(types)

        def id_of(bert: str, roberta: str) -> int:
            return tokens.index(bert if bert in tokens else roberta)

        end = id_of("[SEP]", "</s>")
        writer.add_bos_token_id(id_of("[CLS]", "<s>"))
        writer.add_eos_token_id(end)
        writer.add_sep_token_id(end)
        writer.add_unk_token_id(id_of("[UNK]", "<unk>"))
        writer.add_pad_token_id(id_of("[PAD]", "<pad>"))
        writer.add_add_bos_token(True)
        writer.add_add_eos_token(True)


def _pooling(saved: SavedModel) -> gguf.PoolingType:
    """How the model makes one vector of its tokens' vectors."""
    settings = saved.json("1_Pooling/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "_mode_" in key and on]
    mode = str(settings.get("pooling_mode") or " and ".join(flags) or "mean")
    if settings.get("include_prompt") is False:
        mode += " without the prefix"
    if mode not in _POOLINGS:
        raise unsupported(saved.source, f"pools by {mode}, which is not converted here")
    return _POOLINGS[mode]


def _add_wordpiece(writer: gguf.GGUFWriter, model: Any, normalizer: Any) -> dict[str, int]:
    """Write a WordPiece tokenizer's settings, and return its ids by token, as llama.cpp spells them."""
    lowercase = bool(normalizer.get("lowercase"))
    strip_accents = normalizer.get("strip_accents")
    writer.add_tokenizer_model("bert")
    writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowercase)
    # The embedder strips accents itself: the engine would take most of Korean, and Hindi's vowels, with them.
    writer.add_bool("tokenizer.ggml.normalizer.strip_accents", False)
    writer.add_bool(_metadata.STRIP_ACCENTS, lowercase if strip_accents is None else strip_accents)
    # WordPiece marks the pieces that continue a word; llama.cpp marks those that start one.
    return {token[2:] if token.startswith("##") else f"▁{token}": id for token, id in model["vocab"].items()}


def _add_unigram(writer: gguf.GGUFWriter, model: Any, normalizer: Any, size: int) -> list[str]:
    """Write a Unigram tokenizer's settings and scores, and return its tokens in the order of their ids."""
    tokens, scores = zip(*model["vocab"], strict=True)
    writer.add_tokenizer_model("t5")
    writer.add_token_scores([*map(float, scores), *[0.0] * (size - len(scores))])
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    for step in normalizer.get("normalizers", [normalizer]):
        if step["type"] == "Precompiled":
            writer.add_precompiled_charsmap(b64decode(step["precompiled_charsmap"]))
    return list(tokens)
