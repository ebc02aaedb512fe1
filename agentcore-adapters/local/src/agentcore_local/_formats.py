"""Which of a folder's or a repository's files make a model that runs here."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentcore import ModelError

_QUANTIZATIONS = (
    "q4_k_m",
    "q4_k_s",
    "q5_k_m",
    "q4_0",
    "q6_k",
    "q8_0",
)  # best trade of size for quality first
_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.\w+$)")
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_CHAT_TEMPLATE = "chat_template.jinja"


@dataclass(frozen=True)
class SmolLM2:
    """A model of the SmolLM2 family, as transformers saves it."""

    source: str
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    tokenizer_config: dict[str, Any]
    chat_template: str | None
    weights: list[Path]


def choose_files(listing: Collection[str], wanted: str = "") -> list[str]:
    """Every shard of one GGUF, else a safetensors model with its settings, else nothing."""
    ggufs = _ggufs(listing)
    if wanted:
        # A file's name, or a whole part of it such as "Q8_0".
        part = re.compile(rf"(^|[-./]){re.escape(wanted)}($|[-.])", re.IGNORECASE)
        ggufs = [name for name in ggufs if part.search(name)]
    for name in sorted(ggufs, key=lambda name: (name != wanted, _rank(name), name)):
        if shards := _shards(name, listing):
            return shards
    if not wanted and all(name in listing for name in _SETTINGS):
        for name in sorted(listing):
            if _SHARD.sub("", name) == "model.safetensors" and (shards := _shards(name, listing)):
                return [*_SETTINGS, *({_CHAT_TEMPLATE} & set(listing)), *shards]
    return []


def explain_no_choice(source: str, listing: Collection[str], wanted: str = "") -> ModelError:
    """The error for when `choose_files` finds nothing."""
    if not (ggufs := _ggufs(listing)):
        return _unsupported(source, "has no GGUF file, and no whole safetensors model")
    what = f"no GGUF file for {wanted!r}" if wanted else "only some shards of its GGUF"
    return ModelError(f"{source} has {what}. It has {', '.join(sorted(ggufs)[:20])}.")


def read_smollm2(source: str, names: list[str], fetch: Callable[[str], Path]) -> SmolLM2:
    """Fetch a safetensors model, but no more of it than shows that it is of another family."""
    config = _read_json(fetch("config.json"))
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    is_plain_llama = (
        config.get("model_type") == "llama"
        and config.get("hidden_act", "silu") == "silu"
        and rope.get("rope_type", rope.get("type", "default")) == "default"
        and not any(map(config.get, ("attention_bias", "mlp_bias", "quantization_config")))
    )
    tokenizer = _read_json(fetch("tokenizer.json")) if is_plain_llama else {}
    splitters = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    if [splitter.get("type") for splitter in splitters] != ["Digits", "ByteLevel"]:
        raise _unsupported(source, "is safetensors, and not of the SmolLM2 family")
    tokenizer_config = _read_json(fetch("tokenizer_config.json"))
    template = tokenizer_config.get("chat_template")
    if _CHAT_TEMPLATE in names:
        template = fetch(_CHAT_TEMPLATE).read_text("utf-8-sig", errors="replace")
    weights = [fetch(name) for name in names if name.endswith(".safetensors")]
    config = {**config, **rope}  # Newer files keep rope_theta in there.
    return SmolLM2(source, config, tokenizer, tokenizer_config, template, weights)


def _ggufs(listing: Collection[str]) -> list[str]:
    # A projector is the vision part of another file's model.
    return [name for name in listing if name.lower().endswith(".gguf") and "mmproj" not in name.lower()]


def _rank(name: str) -> int:
    ranks = (rank for rank, quantization in enumerate(_QUANTIZATIONS) if quantization in name.lower())
    return next(ranks, len(_QUANTIZATIONS))


def _shards(name: str, listing: Collection[str]) -> list[str]:
    """The files of the weights that `name` belongs to, in order, or none if any is missing."""
    if not (shard := _SHARD.search(name)):
        return [name]
    names = [_SHARD.sub(f"-{number:05}-of-{shard[2]}", name) for number in range(1, int(shard[2]) + 1)]
    return names if all(name in listing for name in names) else []


def _read_json(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} can't be read as JSON ({error}). Fetch it again.") from error
    if not isinstance(settings, dict):
        raise ModelError(f"{path} holds no JSON object. Fetch it again.")
    return settings


def _unsupported(source: str, why: str) -> ModelError:
    return ModelError(
        f"{source} {why}. Fetch a GGUF build of it instead: search huggingface.co for "
        f"'{Path(source).name} GGUF', and use local:OWNER/REPO or local:FILE.gguf."
    )
