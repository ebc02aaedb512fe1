"""The reranker: the engine reads a query with each text, and the model's last two layers give the score."""

import os
import threading
from base64 import b64decode
from collections.abc import Sequence

from agentcore import ModelError

from . import _metadata
from ._embedder import LoadedEmbedder
from ._engine import Engine, choose_threads
from ._sources import RERANKING, parse_source

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_MAX_LENGTH = 512


class _LoadedReranker:
    """A cross-encoder in memory."""

    def __init__(self, encoder: LoadedEmbedder, second_segment: int, head: bytes) -> None:
        from safetensors.numpy import load

        self._encoder = encoder
        self._second_segment = second_segment
        self._head = load(head)

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        import numpy as np

        asked = self._encoder.tokens(query, self._encoder.max_length // 4)
        pairs = [asked + self._second_part(text, self._encoder.max_length - len(asked)) for text in texts]
        vectors = np.array(self._encoder.engine.embed(pairs, normalize=False), np.float32)
        head = self._head
        pooled = np.tanh(vectors @ head["bert.pooler.dense.weight"].T + head["bert.pooler.dense.bias"])
        return [float(score) for [score] in pooled @ head["classifier.weight"].T + head["classifier.bias"]]

    def _second_part(self, text: str, room: int) -> list[int]:
        _start, *tokens = self._encoder.tokens(text, room)
        return [token + self._second_segment for token in tokens]


class LocalReranker:
    """A cross-encoder that llama.cpp runs in this process. Called with a query and texts, it scores each.

    Example:
        cat, rain = LocalReranker()("Where is the cat?", ["The cat sat on the mat.", "Rain is likely."])
    """

    def __init__(self, source: str | os.PathLike[str] = "", *, threads: int | None = None) -> None:
        """Make a reranker. Nothing is downloaded or loaded until it is used.

        Args:
            source: The folder or repository of a BERT cross-encoder. By default ms-marco-MiniLM-L6-v2.
            threads: How many OS threads compute. By default AGENTCORE_LOCAL_THREADS, or the engine's choice.

        Raises:
            ModelError: `source` is neither a path that exists nor the name of a repository.
            SettingError: `threads` is out of range.
        """
        self._name = os.fspath(source).strip() or DEFAULT_RERANKER
        self._source = parse_source(self._name)
        self._threads = choose_threads(threads)
        self._model: _LoadedReranker | None = None
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalReranker({self._name!r})"

    def __call__(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return a score for each text, which is higher the better the text answers the query."""
        if not texts:
            return []
        with self._loading:
            self._model = self._model or self._load()
        return self._model.scores(query, texts)

    def _load(self) -> _LoadedReranker:
        path = self._source.gguf(RERANKING)
        metadata = _metadata.read_metadata(path)
        if _metadata.SCORING_HEAD not in metadata:
            raise ModelError(
                f"{self._name} is not the safetensors of a cross-encoder. Try local:{DEFAULT_RERANKER}."
            )
        length = min(metadata["context_length"], _MAX_LENGTH)
        engine = Engine.for_embedding(path, length, self._threads)
        encoder = LoadedEmbedder(engine, length, strips_accents=metadata.get(_metadata.STRIP_ACCENTS, False))
        head = b64decode(metadata[_metadata.SCORING_HEAD])
        return _LoadedReranker(encoder, metadata[_metadata.SECOND_SEGMENT], head)
