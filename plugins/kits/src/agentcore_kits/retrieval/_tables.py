"""The index's file: the passages of the current documents, their words and their vectors."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from sqlite3 import Connection

from .._databases import KitDatabase
from ..knowledge import Document, Section, Snapshot, Span
from ._keywords import TOKENIZER, match_expression, searchable
from ._passages import passages_of

# Raise the version with any change to how passages are cut or their words are found.
_VERSION = 1
_SCHEMA = (
    "CREATE TABLE documents (id TEXT PRIMARY KEY, version INTEGER, digest TEXT) WITHOUT ROWID",
    """CREATE TABLE passages (
        id INTEGER PRIMARY KEY, document TEXT, start INTEGER, heading TEXT, text TEXT,
        key BLOB  -- The digest of what is embedded, so that a passage keeps its vector in a new version.
    )""",
    "CREATE INDEX passages_by_document ON passages (document)",
    "CREATE INDEX passages_by_key ON passages (key)",
    f"CREATE VIRTUAL TABLE words USING fts5 (title, text, content='', tokenize='{TOKENIZER}')",
    "CREATE TABLE embedders (id TEXT PRIMARY KEY, name TEXT, probe BLOB)",
    "CREATE TABLE vectors (key BLOB, embedder TEXT, vector BLOB, PRIMARY KEY (key, embedder))",
    "CREATE TABLE revision AS SELECT randomblob(16) AS token",
)


def index_database(path: Path) -> KitDatabase:
    return KitDatabase(path, int.from_bytes(b"ACki", "big"), _VERSION, _SCHEMA)


def revision(db: Connection) -> bytes:
    """Read the token that changes with any passage or vector, and when the file is replaced."""
    [token] = db.execute("SELECT token FROM revision").fetchone()
    return bytes(token)


def revise(db: Connection) -> None:
    db.execute("UPDATE revision SET token = randomblob(16)")


def is_empty(db: Connection) -> bool:
    return not db.execute("SELECT 1 FROM documents").fetchone()


def documents(db: Connection) -> dict[str, Document]:
    rows = db.execute("SELECT id, version, digest FROM documents")
    return {id: Document(id=id, version=version, digest=digest) for id, version, digest in rows}


def to_embed(document_id: str, heading: str, text: str) -> str:
    """Return the text that is embedded for a passage, which starts with where it is from."""
    return f"{heading or document_id}\n{text}"


def replace(db: Connection, id: str, new: tuple[Snapshot, Sequence[Section]] | None) -> None:
    """Swap a document's passages for those of its `new` whole text and sections, or for none."""
    old = db.execute("SELECT id, heading, text, key FROM passages WHERE document = ?", [id]).fetchall()
    db.executemany(
        "INSERT INTO words (words, rowid, title, text) VALUES ('delete', ?, ?, ?)",
        [(row, *_words(id, heading, text)) for row, heading, text, _ in old],
    )
    db.execute("DELETE FROM passages WHERE document = ?", [id])
    db.execute("DELETE FROM documents WHERE id = ?", [id])
    if new:
        _insert(db, *new)
    db.executemany(
        "DELETE FROM vectors WHERE key = :key AND NOT EXISTS (SELECT 1 FROM passages WHERE key = :key)",
        [{"key": key} for *_, key in old],
    )
    revise(db)


def _insert(db: Connection, whole: Snapshot, sections: Sequence[Section]) -> None:
    """Add a document, its passages and their words."""
    id = whole.document_id
    db.execute("INSERT INTO documents VALUES (?, ?, ?)", [id, whole.version, whole.digest])
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        for span in passages_of(whole.text, section):
            heading = section.heading
            text = whole.text[span.start : span.end]
            is_above_next = following and following.headings[:-1] == section.headings
            if is_above_next and section.headings and text.strip("# ") == section.headings[-1]:
                continue  # A bare heading, which the passages below it carry.
            key = hashlib.sha256(to_embed(id, heading, text).encode()).digest()[:16]
            row = db.execute(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", [id, span.start, heading, text, key]
            ).lastrowid
            db.execute(
                "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)", [row, *_words(id, heading, text)]
            )


def _words(document_id: str, heading: str, text: str) -> tuple[str, str]:
    """Return a passage's title and text as FTS5 indexes them. The title is its document and heading."""
    stem, _, _ = document_id.rpartition(".")
    return searchable(f"{stem or document_id} {heading}"), searchable(text)


def matching(db: Connection, query: str, limit: int) -> list[int]:
    """List the passages that have words of the query, best first by BM25."""
    expression = match_expression(query)
    if not expression:
        return []
    best = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words), rowid LIMIT ?"
    return [row for [row] in db.execute(best, [expression, limit])]


def snapshot(db: Connection, passage: int) -> Snapshot:
    id, version, start, heading, text = db.execute(
        "SELECT document, version, start, heading, text FROM passages"
        " JOIN documents ON documents.id = document WHERE passages.id = ?",
        [passage],
    ).fetchone()
    span = Span(start, start + len(text))
    digest = hashlib.sha256(text.encode()).hexdigest()
    return Snapshot(
        document_id=id, version=version, selection=span, digest=digest, heading=heading, text=text
    )
