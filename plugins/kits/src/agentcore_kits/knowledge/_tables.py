"""The catalog's file: every version of every document, and which are current.

`PRAGMA user_version` holds the format, which is 2. A file of format 1 is migrated at its first use. One that
is damaged or newer is refused untouched.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from .._databases import KitDatabase
from ._formats import Content
from ._records import Document, Section, Snapshot, Span, digest_of

# A forgotten document's last number, so that no later version gets a number that an old snapshot has.
_FORGOTTEN = "CREATE TABLE forgotten (id_digest TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID"
_SCHEMA = (
    """CREATE TABLE versions (
        id TEXT NOT NULL, version INTEGER NOT NULL, digest TEXT NOT NULL,
        sources TEXT NOT NULL,   -- JSON: [[id, version, start, end], ...]
        sections TEXT NOT NULL,  -- JSON: [[headings, start, end], ...]
        text TEXT NOT NULL, PRIMARY KEY (id, version))""",
    """CREATE TABLE heads (
        id TEXT PRIMARY KEY, version INTEGER NOT NULL, digest TEXT NOT NULL,
        stamp TEXT,              -- The file's, or NULL for a published document.
        omissions TEXT NOT NULL DEFAULT ''  -- The pages of the file that were not read, and why.
    ) WITHOUT ROWID""",
    _FORGOTTEN,
)


class Head(NamedTuple):
    """A document's current version, and the stamp of its file. A published document has no stamp."""

    document: Document
    stamp: str | None


def catalog_database(path: Path) -> KitDatabase:
    return KitDatabase(path, int.from_bytes(b"ACkc", "big"), 2, _SCHEMA, {1: _from_format_1})


def _from_format_1(db: Connection) -> None:
    db.execute("ALTER TABLE heads ADD COLUMN omissions TEXT NOT NULL DEFAULT ''")
    db.execute(_FORGOTTEN)


def heads(db: Connection, id: str | None = None) -> dict[str, Head]:
    """Read the current version of every document, or of one."""
    query = "SELECT id, version, digest, stamp FROM heads"
    rows = db.execute(f"{query} ORDER BY id") if id is None else db.execute(f"{query} WHERE id = ?", [id])
    return {id: Head(Document(id=id, version=v, digest=digest), stamp) for id, v, digest, stamp in rows}


def omissions(db: Connection) -> list[tuple[str, str]]:
    """Read the id of each current document that lacks some of its file, and what it lacks."""
    return db.execute("SELECT id, omissions FROM heads WHERE omissions != ''").fetchall()


def remove_head(db: Connection, document: Document) -> None:
    db.execute("DELETE FROM heads WHERE id = ? AND version = ?", [document.id, document.version])


def put(
    db: Connection,
    id: str,
    content: Content,
    *,
    stamp: str | None,
    sources: Sequence[Snapshot] = (),
    omissions: str = "",
) -> Document:
    """Make this the document's current version. It is a new one only if it differs from the last."""
    digest = digest_of(content.text)
    cited = json.dumps([[s.document_id, s.version, s.selection.start, s.selection.end] for s in sources])
    query = "SELECT version, digest, sources FROM versions WHERE id = ? ORDER BY version DESC"
    last = db.execute(query, [id]).fetchone()
    version, last_digest, last_cited = last or (last_version(db, id), None, None)
    if (last_digest, last_cited) != (digest, cited):
        version += 1
        sections = json.dumps([[s.headings, s.span.start, s.span.end] for s in content.sections])
        row = [id, version, digest, cited, sections, content.text]
        db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", row)
    db.execute("REPLACE INTO heads VALUES (?, ?, ?, ?, ?)", [id, version, digest, stamp, omissions])
    return Document(id=id, version=version, digest=digest)


def last_version(db: Connection, id: str) -> int:
    """Read the highest number that a document has had, even if it is forgotten, or 0."""
    [version] = db.execute(
        "SELECT coalesce((SELECT max(version) FROM versions WHERE id = ?),"
        " (SELECT version FROM forgotten WHERE id_digest = ?), 0)",
        [id, digest_of(id)],
    ).fetchone()
    return int(version)


def removed_ids(db: Connection) -> list[str]:
    query = "SELECT DISTINCT id FROM versions WHERE id NOT IN (SELECT id FROM heads) ORDER BY id"
    return [id for [id] in db.execute(query)]


def forget(db: Connection, ids: Collection[str]) -> list[str]:
    """Delete every version of these documents, and return the ids of those that were published from them."""
    for id in ids:
        db.execute("REPLACE INTO forgotten VALUES (?, ?)", [digest_of(id), last_version(db, id)])
        db.execute("DELETE FROM versions WHERE id = ?", [id])
        db.execute("DELETE FROM heads WHERE id = ?", [id])
    derived = set()
    for id, version, stored in db.execute(
        "SELECT id, version, sources FROM versions WHERE sources != '[]'"
    ).fetchall():
        cited = json.loads(stored)
        kept = [[source, *rest] for source, *rest in cited if source not in ids]
        if kept != cited:
            derived.add(id)
            statement = "UPDATE versions SET sources = ? WHERE id = ? AND version = ?"
            db.execute(statement, [json.dumps(kept), id, version])
    return sorted(derived)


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
