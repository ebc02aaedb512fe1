"""Reads and writes the index's passages, which are those of the current documents."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from sqlite3 import Connection

from .._index_file import add_words, remove_words, revise
from .._keywords import match_expression
from .._table_headers import TableHeaders
from ..knowledge import Document, Section, Snapshot, Span
from ._passages import passages_of


def revision(db: Connection) -> bytes:
    """Read the token that changes with any passage or vector, and when the file is replaced."""
    [token] = db.execute("SELECT token FROM revision").fetchone()
    return bytes(token)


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
    old_keys = db.execute("SELECT key FROM passages WHERE document = ?", [id]).fetchall()
    remove_words(db, id)
    db.execute("DELETE FROM passages WHERE document = ?", [id])
    db.execute("DELETE FROM documents WHERE id = ?", [id])
    if new:
        _insert(db, *new)
    db.executemany(
        "DELETE FROM vectors WHERE key = :key AND NOT EXISTS (SELECT 1 FROM passages WHERE key = :key)",
        [{"key": key} for [key] in old_keys],
    )
    revise(db)


def _insert(db: Connection, whole: Snapshot, sections: Sequence[Section]) -> None:
    """Add a document, its passages and their words."""
    id = whole.document_id
    db.execute("INSERT INTO documents VALUES (?, ?, ?)", [id, whole.version, whole.digest])
    headers = TableHeaders(whole.text)
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        for span in passages_of(whole.text, section):
            heading = section.heading
            text = whole.text[span.start : span.end]
            is_above_next = following and following.headings[:-1] == section.headings
            if is_above_next and section.headings and text.strip("# ") == section.headings[-1]:
                continue  # A bare heading, which the passages below it carry.
            key = hashlib.sha256(to_embed(id, heading, text).encode()).digest()[:16]
            row = [id, span.start, heading, text, key, headers.above(span.start)]
            db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
    add_words(db, id)


def matching(db: Connection, query: str, limit: int) -> list[int]:
    """List the passages that have words of the query, best first by BM25."""
    expression = match_expression(query)
    if not expression:
        return []
    best = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words), rowid LIMIT ?"
    return [row for [row] in db.execute(best, [expression, limit])]


def snapshot(db: Connection, passage: int) -> Snapshot:
    id, version, start, heading, text, table_header = db.execute(
        "SELECT document, version, start, heading, text, table_header FROM passages"
        " JOIN documents ON documents.id = document WHERE passages.id = ?",
        [passage],
    ).fetchone()
    span = Span(start, start + len(text))
    digest = hashlib.sha256(text.encode()).hexdigest()
    return Snapshot(
        document_id=id,
        version=version,
        selection=span,
        digest=digest,
        heading=heading,
        text=text,
        table_header=table_header,
    )
