"""Removes what a forgotten document has left behind in the catalog's file and in the index's."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection

from .._databases import KitDatabase
from .._index_file import erase, index_database
from ._records import KnowledgeError


def erase_traces(catalog: KitDatabase, document_ids: Collection[str]) -> None:
    """Erase documents that the catalog's tables no longer have, so that no index can take them in again."""
    try:
        catalog.scrub()
        _erase_from_index(index_database(catalog.path), document_ids)
    except (sqlite3.DatabaseError, OSError) as error:
        raise KnowledgeError(f"Some text may be left in the files: {error}. Call forget again.") from error


def _erase_from_index(index: KitDatabase, document_ids: Collection[str]) -> None:
    if not index.path.exists():
        return
    try:
        with index.transaction(writes=True) as db:
            erase(db, document_ids)
        index.scrub()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:  # It is damaged, or of a newer format. The next search builds it again.
        index.path.unlink(missing_ok=True)
