"""What a database holds: its tables and views, their columns, and where their rows come from."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._connection import ROW_WRITES, authorize

if TYPE_CHECKING:
    from sqlite_utils import Database

_MODULE = re.compile(r"CREATE VIRTUAL TABLE .*?\busing\s+[\"'`\[]?(\w+)", re.I | re.S)
_CONTENT = re.compile(r"""[(,]\s*content\s*=\s*(?:"(.*?)"|'(.*?)'|\[(.*?)]|`(.*?)`|(\w+))""", re.I)


def fold(name: str) -> str:
    """A name as SQLite compares it: only ASCII letters have a case."""
    return name.encode(errors="replace").lower().decode()


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True, slots=True)
class Column:
    """A column of a table or a view. `is_key` says whether it is part of the primary key."""

    name: str
    type: str
    is_key: bool


@dataclass(frozen=True, slots=True)
class Relation:
    """A table or a view."""

    name: str
    sql: str
    is_view: bool

    @property
    def module(self) -> str | None:
        """The module of a virtual table, such as "fts5". Any other relation has none."""
        match = _MODULE.match(self.sql)
        return match[1].lower() if match else None

    @property
    def kind(self) -> str:
        """What its CREATE statement calls it."""
        if self.is_view:
            return "VIEW"
        return "VIRTUAL TABLE" if self.module else "TABLE"

    @property
    def is_searchable(self) -> bool:
        return self.module in ("fts3", "fts4", "fts5")

    def columns(self, database: Database) -> list[Column]:
        """The columns that `select *` gives, generated ones included."""
        rows = database.execute(f"pragma table_xinfo({quote(self.name)})")
        return [Column(name, kind, key > 0) for _, name, kind, _, _, key, hidden in rows if hidden != 1]


def relations(database: Database) -> dict[str, Relation]:
    """Tables, then views, by folded name. SQLite's own are left out."""
    rows = database.execute(
        "select name, sql, type = 'view' from sqlite_master where type in ('table', 'view') order by 3, rowid"
    )
    return {
        fold(name): Relation(name, sql, bool(is_view))
        for name, sql, is_view in rows
        if not fold(name).startswith("sqlite_")
    }


def _columns_touched(
    database: Database, sql: str, parameters: Mapping[str, Any], actions: Container[int]
) -> set[tuple[str, str]]:
    """Compile a statement, and return the folded (table, column) pairs that it does these actions to."""
    used: set[tuple[str, str]] = set()

    def note(action: int, table: str | None, column: str | None, schema: str | None, via: str | None) -> int:
        if action in actions:
            used.add((fold(table or ""), fold(column or "")))
        return authorize(action, table, column, schema, via)

    database.conn.set_authorizer(note)
    try:
        database.conn.execute(f"explain {sql}", parameters).close()
    finally:
        database.conn.set_authorizer(authorize)
    return used


def tables_changed(database: Database, sql: str) -> set[str]:
    """The folded tables that a statement may change, also through triggers and foreign keys."""
    return {table for table, _ in _columns_touched(database, sql, {}, ROW_WRITES)}


def columns_used(database: Database, sql: str, parameters: Mapping[str, Any]) -> set[tuple[str, str]]:
    """The folded (table, column) pairs that a statement uses, also through views and full-text indexes."""
    used = _columns_touched(database, sql, parameters, {sqlite3.SQLITE_READ, *ROW_WRITES})
    known = relations(database)
    for relation in [known[table] for table in {table for table, _ in used} if table in known]:
        if relation.is_searchable and (match := _CONTENT.search(relation.sql)):
            source = known.get(fold(match[match.lastindex or 0]))
            if source and not source.is_searchable:
                names = ", ".join(quote(column.name) for column in relation.columns(database))
                used |= columns_used(database, f"select {names} from {quote(source.name)}", {})
    return {(table, column) for table, column in used if table in known}
