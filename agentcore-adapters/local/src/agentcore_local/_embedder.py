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
class _Loaded:
    engine: Engine
    max_length: int
    normalize: bool
    strips_accents: bool
    query_prefix: str
    document_prefix: str

    def tokens(self, text: str) -> list[int]:
        text = text[: self.max_length * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        if self.strips_accents and not text.isascii():
            text = "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
        tokens = self.engine.tokenize(text)
        # The last token marks the end, so it stays.
        return tokens if len(tokens) <= self.max_length else tokens[: self.max_length - 1] + tokens[-1:]


class LocalEmbedder(Embedder):
    """An embedding model run by llama.cpp in this process. Making one downloads and loads nothing.

    `source` is as for `LocalModel`. The prefixes go before each text, in place of the model's own.
    """

    batch_size = 16

    def __init__(
        self,
        source: str | os.PathLike[str] = "",
        *,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.name = os.fspath(source).strip() or DEFAULT_EMBEDDER
        self._source = parse_source(self.name)
        self._query_prefix, self._document_prefix = query_prefix, document_prefix
        self._threads = choose_threads(threads)
        self._model: _Loaded | None = None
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

    def _loaded(self) -> _Loaded:
        with self._loading:
            self._model = self._model or self._load()
            return self._model

    def _load(self) -> _Loaded:
        path = self._source.gguf(EMBEDDING)
        found = _metadata.read_metadata(path)
        if found.get("pooling_type") not in _POOLINGS:
            raise ModelError(f"{self.name} is not an embedding model. Try local:{DEFAULT_EMBEDDER}.")
        length = min(found.get("context_length", _MAX_LENGTH), found.get(_metadata.MAX_LENGTH, _MAX_LENGTH))
        # The folders above a model say nothing of it, but a file's own folder or repository may.
        name = "/".join(re.split(r"[/\\]+", self.name.lower().rstrip("/\\"))[-2:])
        query, document = next(
            (p for family, p in _PREFIXES_BY_NAME.items() if re.search(family, name)), ("", "")
        )
        query = found.get(_metadata.QUERY_PREFIX, query)
        document = found.get(_metadata.DOCUMENT_PREFIX, document)
        return _Loaded(
            Engine.for_embedding(path, length, self._threads),
            length,
            found.get(_metadata.NORMALIZE, True),
            found.get(_metadata.STRIP_ACCENTS, False),
            query if self._query_prefix is None else self._query_prefix,
            document if self._document_prefix is None else self._document_prefix,
        )
