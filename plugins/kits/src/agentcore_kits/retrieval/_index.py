"""The index: it keeps up with its catalog, and fuses the rankings by keywords and by meaning."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from agentcore import Embedder, Registry, default_registry

from .._index_file import index_database
from .._progress import in_batches
from ..knowledge import Catalog, Changes, KnowledgeError, Snapshot
from . import _tables
from ._reranking import RERANKED, Reranker, reranked

T = TypeVar("T")

_MAX_QUERY = 2000
_DOCUMENTS_PER_COMMIT = 32
_CANDIDATES = 50  # From each ranking.
_RANK_OFFSET = 60  # The usual constant of reciprocal rank fusion.


class Index:
    """Finds passages of a catalog's current documents. OS threads and processes may share one.

    Example:
        index = Index(Catalog("handbook"))
        for passage in index.search("refunds"):
            print(passage.document_id, passage.text)
    """

    catalog: Catalog
    path: Path
    """The index's file, beside the catalog's. It is a cache: if missing or damaged, it is built again."""

    def __init__(
        self,
        catalog: Catalog,
        *,
        embedder: Embedder | str | None = None,
        reranker: Reranker | str | None = None,
        max_age: float | None = 30,
        progress: bool = True,
        registry: Registry = default_registry,
    ) -> None:
        """Make an index. It is built at the first search or refresh.

        Args:
            catalog: The documents to search.
            embedder: An embedder or its spec, to search by meaning as well as by keywords.
            reranker: A function that scores texts for a query, or its spec, to reorder the best passages.
            max_age: The age in seconds at which a search first refreshes the index. With None, only the
                first search does.
            progress: Whether slow work shows a progress bar on a terminal.
            registry: Where an embedder's or a reranker's spec is looked up.
        """
        if not isinstance(catalog, Catalog):
            raise TypeError("An index is made of a catalog, as in Index(Catalog(folder)).")
        self.catalog = catalog
        self._database = index_database(catalog.path)
        self.path = self._database.path
        self._reranker = registry.rerankers.build(reranker) if isinstance(reranker, str) else reranker
        self._max_age = max_age
        self._progress = progress
        self._lock = threading.RLock()
        self._refreshed_at: float | None = None
        self._vectors = None
        if embedder is not None:
            from ._vectors import Vectors  # It imports numpy.

            built = registry.embedders.build(embedder) if isinstance(embedder, str) else embedder
            self._vectors = Vectors(built, self._database)

    def refresh(self) -> Changes:
        """Refresh the catalog, index the documents that have changed, and embed the passages that have."""
        with self._lock:
            changes = self.catalog.refresh(progress=self._progress)
            self._rebuilding_if_damaged(self._update)
            self._refreshed_at = time.monotonic()
            return changes

    def search(self, query: str, *, limit: int = 5) -> list[Snapshot]:
        """Return up to `limit` passages that fit a query, the best first. A query is text, with no syntax.

        The query's first 64 distinct keywords count, without common English words, letter case or accents.
        With an embedder, the best 50 by keywords and the best 50 by cosine are fused by reciprocal rank.

        Raises:
            KnowledgeError: The query has over 2,000 characters, or the index's file cannot be used.
            ValueError: `limit` is below 1.
        """
        if limit < 1:
            raise ValueError("A search's limit must be 1 or more.")
        if len(query) > _MAX_QUERY:
            raise KnowledgeError(f"A query may have {_MAX_QUERY} characters, and this has {len(query)}.")
        query = query.encode(errors="replace").decode().strip()  # SQLite takes no lone surrogates.
        if not query:
            return []
        with self._lock:
            if self._is_stale():
                self.refresh()
        vector = self._vectors.of_query(query) if self._vectors else None
        depth = max(limit, _CANDIDATES)
        wanted = max(limit, RERANKED) if self._reranker else limit

        def find() -> list[Snapshot]:
            with self._database.transaction() as db:
                is_empty = _tables.is_empty(db)
            if is_empty:  # It may have been deleted.
                self.refresh()
            with self._database.transaction() as db:
                rankings = [_tables.matching(db, query, depth)]
                if self._vectors and vector is not None:
                    rankings.append(self._vectors.nearest(db, vector, depth))
                return [_tables.snapshot(db, passage) for passage in _fused(rankings)[:wanted]]

        found = self._rebuilding_if_damaged(find)
        return reranked(self._reranker, query, found)[:limit] if self._reranker else found

    def _is_stale(self) -> bool:
        if self._refreshed_at is None:
            return True
        return self._max_age is not None and time.monotonic() - self._refreshed_at >= self._max_age

    def _update(self) -> None:
        """Bring the passages and their vectors in line with the catalog's current documents."""
        # In this order, so that what another process indexes meanwhile is not taken for removed.
        with self._database.transaction() as db:
            indexed = _tables.documents(db)
        current = {document.id: document for document in self.catalog}
        changed = sorted(id for id in indexed.keys() | current.keys() if indexed.get(id) != current.get(id))
        for batch in in_batches(changed, _DOCUMENTS_PER_COMMIT, "Indexing", "document", shown=self._progress):
            with self._database.transaction(writes=True) as db:
                for id in batch:
                    # Read under the write lock, so that no process puts an older version over a newer.
                    if document := self.catalog.get(id):
                        whole = self.catalog.read(id, version=document.version)
                        _tables.replace(db, id, (whole, self.catalog.sections(id, version=document.version)))
                    else:
                        _tables.replace(db, id, None)
        if self._vectors:
            self._vectors.fill(progress=self._progress)

    def _rebuilding_if_damaged(self, work: Callable[[], T]) -> T:
        """Do the work. If the file is damaged or of another format, build it anew and try again."""
        try:
            try:
                return work()
            except sqlite3.OperationalError:  # A lock or a full disk, which a new file would not cure.
                raise
            except sqlite3.DatabaseError:
                with self._lock:
                    self.path.unlink(missing_ok=True)
                    self._update()
                return work()
        except sqlite3.DatabaseError as error:
            raise KnowledgeError(
                f"Cannot use the index {str(self.path)!r}: {error}. It is a cache, which you may delete."
            ) from error


def _fused(rankings: Iterable[list[int]]) -> list[int]:
    """Merge rankings by reciprocal rank fusion, since BM25 scores and cosines have no common scale."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, passage in enumerate(ranking, 1):
            scores[passage] += 1 / (_RANK_OFFSET + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
