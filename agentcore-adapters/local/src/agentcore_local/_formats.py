"""Which of a folder's or a repository's files make a model that runs here."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentcore import ModelError

# The best trade of size for quality comes first.
_QUANTIZATIONS = ("q4_k_m", "q4_k_s", "q5_k_m", "q4_0", "q6_k", "q8_0")
_SHARD = re.compile(r"-\d{5}-of-(?P<count>\d{5})(?=\.\w+$)")
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL_SETTINGS = (
    "chat_template.jinja",
    "generation_config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)


@dataclass(frozen=True)
class SavedModel:
    """A model as transformers saves it. Each file is fetched when it is first read."""

    source: str
    names: list[str]
    fetch: Callable[[str], Path]

    def json(self, name: str, kind: type = dict) -> Any:
        """The file's content, which is empty if the model has no such file."""
        if name not in self.names:
            return kind()
        path = self.fetch(name)
        try:
            settings = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ModelError(f"{path} can't be read as JSON ({error}). Fetch it again.") from error
        if not isinstance(settings, kind):
            raise ModelError(f"{path} holds no JSON {'object' if kind is dict else 'list'}. Fetch it again.")
        return settings

    def text(self, name: str) -> str:
        return self.fetch(name).read_text("utf-8-sig", errors="replace") if name in self.names else ""

    def weights(self) -> list[Path]:
        """Fetch every file, and return the weights. They come last, so no cache has them without settings."""
        files = [self.fetch(name) for name in self.names]
        return [file for file in files if file.suffix == ".safetensors"]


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
                return [*_SETTINGS, *(name for name in _OPTIONAL_SETTINGS if name in listing), *shards]
    return []


def explain_no_choice(source: str, listing: Collection[str], wanted: str = "") -> ModelError:
    """The error for when `choose_files` finds nothing."""
    if not (ggufs := _ggufs(listing)):
        return unsupported(source, "has no GGUF file, and no whole safetensors model")
    what = f"no GGUF file for {wanted!r}" if wanted else "only some shards of its GGUF"
    return ModelError(f"{source} has {what}. It has {', '.join(sorted(ggufs)[:20])}.")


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
    count = shard["count"]
    names = [_SHARD.sub(f"-{number:05}-of-{count}", name) for number in range(1, int(count) + 1)]
    return names if all(name in listing for name in names) else []


def unsupported(source: str, why: str) -> ModelError:
    return ModelError(
        f"{source} {why}. Fetch a GGUF build of it instead: search huggingface.co for "
        f"'{Path(source).name} GGUF', and use local:OWNER/REPO or local:FILE.gguf."
    )
