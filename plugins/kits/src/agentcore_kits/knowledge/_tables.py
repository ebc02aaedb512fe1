"""The catalog's file: every version of every document, and which are current."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from .._databases import KitDatabase
from ._formats import Content
from ._records import Document, Section, Snapshot, Span, digest_of

_SCHEMA = (
    """CREATE TABLE versions (
        id TEXT NOT NULL, version INTEGER NOT NULL, digest TEXT NOT NULL,
        sources TEXT NOT NULL,   -- JSON: [[id, version, start, end], ...]
        sections TEXT NOT NULL,  -- JSON: [[headings, start, end], ...]
        text TEXT NOT NULL, PRIMARY KEY (id, version))""",
    """CREATE TABLE heads (
        id TEXT PRIMARY KEY, version INTEGER NOT NULL, digest TEXT NOT NULL,
        stamp TEXT               -- The file's, or NULL for a published document.
    ) WITHOUT ROWID""",
)


class Head(NamedTuple):
    """A document's current version, and the stamp of its file. A published document has no stamp."""

    document: Document
    stamp: str | None


def catalog_database(path: Path) -> KitDatabase:
    return KitDatabase(path, int.from_bytes(b"ACkc", "big"), 1, _SCHEMA)


def heads(db: Connection, id: str | None = None) -> dict[str, Head]:
    """Read the current version of every document, or of one."""
    query = "SELECT id, version, digest, stamp FROM heads"
    rows = db.execute(f"{query} ORDER BY id") if id is None else db.execute(f"{query} WHERE id = ?", [id])
    return {id: Head(Document(id=id, version=v, digest=digest), stamp) for id, v, digest, stamp in rows}


def remove_head(db: Connection, document: Document) -> None:
    db.execute("DELETE FROM heads WHERE id = ? AND version = ?", [document.id, document.version])


def put(
    db: Connection, id: str, content: Content, *, stamp: str | None, sources: Sequence[Snapshot] = ()
) -> Document:
    """Make this the document's current version. It is a new one only if it differs from the last."""
    digest = digest_of(content.text)
    cited = json.dumps([[s.document_id, s.version, s.selection.start, s.selection.end] for s in sources])
    query = "SELECT version, digest, sources FROM versions WHERE id = ? ORDER BY version DESC"
    version, last_digest, last_cited = db.execute(query, [id]).fetchone() or (0, None, None)
    if (last_digest, last_cited) != (digest, cited):
        version += 1
        sections = json.dumps([[s.headings, s.span.start, s.span.end] for s in content.sections])
        row = [id, version, digest, cited, sections, content.text]
        db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", row)
    db.execute("REPLACE INTO heads VALUES (?, ?, ?, ?)", [id, version, digest, stamp])
    return Document(id=id, version=version, digest=digest)


def content(db: Connection, id: str, version: int) -> Content | None:
    query = "SELECT text, sections FROM versions WHERE id = ? AND version = ?"
    row = db.execute(query, [id, version]).fetchone()
    if not row:
        return None
    text, stored = row
    sections = (Section(tuple(headings), Span(start, end)) for headings, start, end in json.loads(stored))
    return Content(text, tuple(sections))


def sources(db: Connection, id: str, version: int) -> list[tuple[str, int, Span]]:
    """Read the id, version and span of each source of a published version."""
    [cited] = db.execute(
        "SELECT sources FROM versions WHERE id = ? AND version = ?", [id, version]
    ).fetchone()
    return [(source, number, Span(start, end)) for source, number, start, end in json.loads(cited)]
