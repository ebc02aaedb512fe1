"""The format of the index's file. It is here because a catalog, too, must reach it to forget a document.

`PRAGMA user_version` holds the format, which is 2. A file of format 1 is migrated, and keeps its vectors. One
that is damaged or newer is built again.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection

from ._databases import KitDatabase
from ._keywords import TOKENIZER, searchable

# Raise the version with any change to how passages are cut or their words are found.
_VERSION = 2
_WORDS = f"CREATE VIRTUAL TABLE words USING fts5 (title, text, content='', tokenize='{TOKENIZER}')"
_SCHEMA = (
    "CREATE TABLE documents (id TEXT PRIMARY KEY, version INTEGER, digest TEXT) WITHOUT ROWID",
    """CREATE TABLE passages (
        id INTEGER PRIMARY KEY, document TEXT, start INTEGER, heading TEXT, text TEXT,
        key BLOB,  -- The digest of what is embedded, so that a passage keeps its vector in a new version.
        table_header TEXT NOT NULL DEFAULT ''
    )""",
    "CREATE INDEX passages_by_document ON passages (document)",
    "CREATE INDEX passages_by_key ON passages (key)",
    _WORDS,
    "CREATE TABLE embedders (id TEXT PRIMARY KEY, name TEXT, probe BLOB)",
    "CREATE TABLE vectors (key BLOB, embedder TEXT, vector BLOB, PRIMARY KEY (key, embedder))",
    "CREATE TABLE revision AS SELECT randomblob(16) AS token",
)
_PASSAGES = "SELECT id, document, heading, table_header, text FROM passages"


def index_database(catalog_path: Path) -> KitDatabase:
    path = Path(f"{catalog_path}.index")
    return KitDatabase(path, int.from_bytes(b"ACki", "big"), _VERSION, _SCHEMA, {1: _from_format_1})


def _from_format_1(db: Connection) -> None:
    """Have every document indexed again. Its vectors stay, since they may have been paid for."""
    db.execute("ALTER TABLE passages ADD COLUMN table_header TEXT NOT NULL DEFAULT ''")
    db.execute("UPDATE documents SET digest = ''")
    _rebuild_words(db)


def revise(db: Connection) -> None:
    db.execute("UPDATE revision SET token = randomblob(16)")


def add_words(db: Connection, document_id: str) -> None:
    _insert_words(db, db.execute(f"{_PASSAGES} WHERE document = ?", [document_id]))


def remove_words(db: Connection, document_id: str) -> None:
    passages = db.execute(f"{_PASSAGES} WHERE document = ?", [document_id])
    statement = "INSERT INTO words (words, rowid, title, text) VALUES ('delete', ?, ?, ?)"
    db.executemany(statement, (_words(*passage) for passage in passages))


def erase(db: Connection, document_ids: Iterable[str]) -> None:
    """Delete documents, with their passages, words and vectors."""
    for id in document_ids:
        db.execute("DELETE FROM passages WHERE document = ?", [id])
        db.execute("DELETE FROM documents WHERE id = ?", [id])
    db.execute("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM passages)")
    _rebuild_words(db)  # FTS5 only marks words as deleted, also those of earlier versions.
    revise(db)


def _rebuild_words(db: Connection) -> None:
    db.execute("DROP TABLE words")
    db.execute(_WORDS)
    _insert_words(db, db.execute(_PASSAGES))


def _insert_words(db: Connection, passages: Iterable[tuple[int, str, str, str, str]]) -> None:
    statement = "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)"
    db.executemany(statement, (_words(*passage) for passage in passages))


def _words(row: int, document_id: str, heading: str, table_header: str, text: str) -> tuple[int, str, str]:
    """Return a passage as FTS5 indexes it: its row, a title that says where it is from, and its text."""
    stem, _, _ = document_id.rpartition(".")
    return row, searchable(f"{stem or document_id} {heading} {table_header}"), searchable(text)
