"""One embedder's vectors: it fills in those that the index lacks, and finds the nearest."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentcore import Embedder, ModelError

from .._databases import KitDatabase
from .._index_file import revise
from .._progress import in_batches
from . import _tables

Array = NDArray[np.float32]

_FLOAT = np.dtype("<f4")
_PROBE = "Which embedder is this? One that has changed gives these 13 words another vector."
_SAME_DISTANCE = 0.04  # A distance between unit vectors. Hosted models do not repeat a vector exactly.


class _LoadedVectors(NamedTuple):
    """An index's vectors in memory, as of one revision. The matrix has a row for each of the passages."""

    revision: bytes
    passages: list[int]
    matrix: Array


class Vectors:
    """The vectors that one embedder has made for an index's passages.

    An embedder is known by its name and by its vector for a probe, as weights can change under a name.
    """

    def __init__(self, embedder: Embedder, database: KitDatabase) -> None:
        self._embedder = embedder
        self._database = database
        self._probe: Array | None = None
        self._id = ""
        self._lock = threading.Lock()
        self._loaded: _LoadedVectors | None = None
        self._filled = b""  # The last revision at which no vector was lacking.

    def fill(self, *, progress: bool) -> None:
        """Embed the passages that have no vector yet.

        Each batch is stored as it comes, so a failure loses no vector that was paid for.
        """
        with self._database.transaction() as db:
            revision = _tables.revision(db)
        if revision == self._filled:
            return
        self._id = self._register()
        with self._database.transaction() as db:
            lacking = db.execute(
                "SELECT DISTINCT key FROM passages WHERE NOT EXISTS"
                " (SELECT 1 FROM vectors WHERE vectors.key = passages.key AND embedder = ?)",
                [self._id],
            ).fetchall()
        size = self._embedder.batch_size
        for batch in in_batches(lacking, size, "Embedding", "passage", shown=progress):
            self._embed([key for [key] in batch])
        self._filled = revision

    def of_query(self, query: str) -> Array:
        return self._normalized([self._embedder.embed_query(query)]).reshape(-1)

    def nearest(self, db: Connection, query: Array, limit: int) -> list[int]:
        """List the nearest passages, by an exact search of a copy in memory that lasts until a change."""
        with self._lock:
            revision = _tables.revision(db)
            if not self._loaded or self._loaded.revision != revision:
                self._loaded = None  # So that two copies are never held.
                self._loaded = self._load(db, revision, len(query))
            _, passages, matrix = self._loaded
        distances = -np.einsum("ij,j->i", matrix, query)  # No BLAS: its OS threads stall on a busy machine.
        best = np.argpartition(distances, limit)[:limit] if limit < len(passages) else range(len(passages))
        return [passage for _, passage in sorted((distances[at], passages[at]) for at in best)]

    def _load(self, db: Connection, revision: bytes, dimensions: int) -> _LoadedVectors:
        passages = []
        data = bytearray()
        query = "SELECT id, vector FROM passages JOIN vectors USING (key) WHERE embedder = ?"
        for passage, vector in db.execute(query, [self._id]):
            passages.append(passage)
            data += vector
        return _LoadedVectors(revision, passages, np.frombuffer(data, _FLOAT).reshape(-1, dimensions))

    def _register(self) -> str:
        """Return the embedder's id in the index, and add it if it is new or its weights have changed."""
        if self._probe is None:
            self._probe = self._normalized(self._embedder.embed_documents([_PROBE]))[0]
        name = self._embedder.name
        probe = self._probe
        with self._database.transaction(writes=True) as db:
            for id, stored in db.execute("SELECT id, probe FROM embedders WHERE name = ?", [name]).fetchall():
                known = np.frombuffer(stored, _FLOAT)
                if len(known) == len(probe) and np.linalg.norm(known - probe) < _SAME_DISTANCE:
                    return str(id)
            id = os.urandom(8).hex()  # Not a count, which a rebuilt file would give to another embedder.
            db.execute("INSERT INTO embedders VALUES (?, ?, ?)", [id, name, probe.tobytes()])
            return id

    def _embed(self, keys: Sequence[bytes]) -> None:
        """Embed and store the passages with these keys."""
        with self._database.transaction() as db:  # Another process may have done or removed some meanwhile.
            query = (
                "SELECT document, heading, text FROM passages WHERE key = :key AND NOT EXISTS"
                " (SELECT 1 FROM vectors WHERE key = :key AND embedder = :id)"
            )
            rows = {key: db.execute(query, {"key": key, "id": self._id}).fetchone() for key in keys}
        texts = {key: _tables.to_embed(*row) for key, row in rows.items() if row}
        if not texts:
            return
        vectors = self._normalized(self._embedder.embed_documents(list(texts.values())))
        with self._database.transaction(writes=True) as db:
            made = [(self._id, vector.tobytes(), key) for key, vector in zip(texts, vectors, strict=True)]
            db.executemany(  # A passage may have been forgotten meanwhile.
                "INSERT OR IGNORE INTO vectors SELECT key, ?, ? FROM passages WHERE key = ? LIMIT 1", made
            )
            revise(db)

    def _normalized(self, vectors: Sequence[Sequence[float]]) -> Array:
        """Scale vectors to length 1. Raises ModelError if they are empty, uneven or not finite."""
        name = self._embedder.name or "The embedder"
        length = len(vectors[0] if self._probe is None else self._probe)
        if not length or any(len(vector) != length for vector in vectors):
            raise ModelError(f"{name} gave vectors that are empty, or not all of one length.")
        matrix = np.array(vectors, _FLOAT)
        if not np.isfinite(matrix).all():
            raise ModelError(f"{name} gave a vector that is not finite.")
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-30)
        return matrix
