"""The embedder: it cuts each text to the model's length, and has the engine pool its tokens."""

import os
import re
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from agentcore import Embedder, ModelError

from . import _metadata
from ._engine import Engine, choose_threads
from ._sources import EMBEDDING, parse_source

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_MAX_LENGTH = 2048  # A text is read in one batch, whose memory grows with the square of its tokens.
_CHARACTERS_PER_TOKEN = 100  # Far more than any text has, so that a huge one is cut before it is tokenized.
_POOLINGS = (1, 2, 3)  # Mean, first token, last token.
_SEARCH = "Represent this sentence for searching relevant passages: "
# For queries and for documents. These families give their prefixes only in their model cards.
_PREFIXES_BY_NAME = {
    r"(^|[^a-z])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"bge-(small|base|large)-en|mxbai-embed-large": (_SEARCH, ""),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
}


@dataclass(frozen=True)
class LoadedEmbedder:
    """An embedding model in memory, with the settings that its file gives."""

    engine: Engine
    max_length: int
    normalize: bool = False
    strips_accents: bool = False
    query_prefix: str = ""
    document_prefix: str = ""

    def tokens(self, text: str, length: int | None = None) -> list[int]:
        """Tokenize a text, and cut it to a length, which by default is the model's."""
        length = length or self.max_length
        text = text[: length * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        if self.strips_accents and not text.isascii():
            text = "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
        tokens = self.engine.tokenize(text)
        # The last token marks the end, so it stays.
        return tokens if len(tokens) <= length else tokens[: length - 1] + tokens[-1:]


class LocalEmbedder(Embedder):
    """An embedding model that llama.cpp runs in this process."""

    batch_size = 16

    def __init__(
        self,
        source: str | os.PathLike[str] = "",
        *,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        threads: int | None = None,
    ) -> None:
        """Make an embedder. Nothing is downloaded or loaded until it is used, or `load` is called.

        Args:
            source: A file, a folder or a repository, as for `LocalModel`. By default all-MiniLM-L6-v2.
            query_prefix: The text that goes before each query, in place of the model's own.
            document_prefix: The same for each document.
            threads: How many OS threads compute. By default AGENTCORE_LOCAL_THREADS, or the engine's choice.

        Raises:
            ModelError: `source` is neither a path that exists nor the name of a repository.
            SettingError: `threads` is out of range.
        """
        self.name = os.fspath(source).strip() or DEFAULT_EMBEDDER
        self._source = parse_source(self.name)
        self._query_prefix = query_prefix
        self._document_prefix = document_prefix
        self._threads = choose_threads(threads)
        self._model: LoadedEmbedder | None = None
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalEmbedder({self.name!r})"

    def load(self) -> None:
        """Download, convert and load the model now, and not at its first use."""
        self._loaded()

    def compute(self, texts: Sequence[str], *, is_query: bool) -> list[list[float]]:
        model = self._loaded()
        prefix = model.query_prefix if is_query else model.document_prefix
        return model.engine.embed([model.tokens(prefix + text) for text in texts], normalize=model.normalize)

    def _loaded(self) -> LoadedEmbedder:
        with self._loading:
            self._model = self._model or self._load()
            return self._model

    def _load(self) -> LoadedEmbedder:
        path = self._source.gguf(EMBEDDING)
        metadata = _metadata.read_metadata(path)
        if metadata.get("pooling_type") not in _POOLINGS:
            raise ModelError(f"{self.name} is not an embedding model. Try local:{DEFAULT_EMBEDDER}.")
        length = min(
            metadata.get("context_length", _MAX_LENGTH), metadata.get(_metadata.MAX_LENGTH, _MAX_LENGTH)
        )
        query, document = _prefixes_by_name(self.name)
        query = metadata.get(_metadata.QUERY_PREFIX, query)
        document = metadata.get(_metadata.DOCUMENT_PREFIX, document)
        return LoadedEmbedder(
            Engine.for_embedding(path, length, self._threads),
            length,
            metadata.get(_metadata.NORMALIZE, True),
            metadata.get(_metadata.STRIP_ACCENTS, False),
            query if self._query_prefix is None else self._query_prefix,
            document if self._document_prefix is None else self._document_prefix,
        )


def _prefixes_by_name(source: str) -> tuple[str, str]:
    """The prefixes for queries and for documents of the family that a model's name suggests."""
    # The folders above a model say nothing of it, but a file's own folder or repository may.
    name = "/".join(re.split(r"[/\\]+", source.lower().rstrip("/\\"))[-2:])
    for family, prefixes in _PREFIXES_BY_NAME.items():
        if re.search(family, name):
            return prefixes
    return "", ""
